//! A recipe or settings that parse print as ones that parse to the same thing, and a model runs under them or says why not.

#![no_main]

use dimprec::prelude::*;

fn model() -> Result<Tensor> {
    let (x, w) = (Tensor::randn([3, 37])?, Tensor::randn([37, 5])?.variable());
    let y = prec!(name = "layer0" => prec!(name = "mlp" => x.matmul(&w))).tanh();
    y.sum(..).gradient(&w).eval()
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(settings) = text.parse::<Settings>() {
        assert_eq!(settings.to_string().parse::<Settings>().as_ref(), Ok(&settings));
        assert!(settings.scope(model).map_or(true, |gradient| gradient.shape() == [37, 5]));
    }
    if let Ok(recipe) = text.parse::<Recipe>() {
        assert_eq!(recipe.to_string().parse::<Recipe>().as_ref(), Ok(&recipe));
        let (gradient, _unmatched) = prec!(recipe = (&recipe) => (model(), recipe.check()));
        assert!(gradient.map_or(true, |gradient| gradient.shape() == [37, 5]));
    }
});
