//! The example's model code, on a tiny random model, against naive loops.

#[path = "../../examples/gpt2/model.rs"]
mod model;

use std::collections::BTreeMap;

use dimprec::ndarray::ArrayD;
use dimprec::prelude::*;
use dimprec_tests::{assert_close, uniform};

const WIDTH: usize = 12;
const HEADS: usize = 3;
const WORDS: usize = 17;
const CONTEXT: usize = 6;

struct Weights(BTreeMap<String, ArrayD<f64>>);

impl Weights {
    fn random() -> Self {
        let mut shapes =
            vec![("wte.weight".to_owned(), vec![WORDS, WIDTH]), ("wpe.weight".to_owned(), vec![CONTEXT, WIDTH])];
        let parts = [
            ("ln_1", 0, 1),
            ("ln_2", 0, 1),
            ("attn.c_attn", 1, 3),
            ("attn.c_proj", 1, 1),
            ("mlp.c_fc", 1, 4),
            ("mlp.c_proj", 4, 1),
        ];
        let layers = (0..2).flat_map(|layer| parts.map(|(name, from, to)| (format!("h.{layer}.{name}"), from, to)));
        for (name, from, to) in layers.chain([("ln_f".to_owned(), 0, 1)]) {
            shapes.push((
                format!("{name}.weight"),
                [from * WIDTH, to * WIDTH].into_iter().filter(|&size| size > 0).collect(),
            ));
            shapes.push((format!("{name}.bias"), vec![to * WIDTH]));
        }
        Self(shapes.into_iter().zip(0..).map(|((name, shape), seed)| (name, uniform(shape, seed) / 2.0)).collect())
    }

    fn pair(&self, name: &str) -> [&ArrayD<f64>; 2] {
        ["weight", "bias"].map(|part| &self.0[&format!("{name}.{part}")])
    }

    fn norm(&self, x: &[f64], name: &str) -> Vec<f64> {
        let ([gain, bias], mean) = (self.pair(name), x.iter().sum::<f64>() / WIDTH as f64);
        let deviation = (x.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / WIDTH as f64 + 1e-5).sqrt();
        (0..WIDTH).map(|c| (x[c] - mean) / deviation * gain[c] + bias[c]).collect()
    }

    fn linear(&self, x: &[f64], name: &str) -> Vec<f64> {
        let [weight, bias] = self.pair(name);
        (0..bias.len()).map(|o| bias[o] + (0..x.len()).map(|i| x[i] * weight[[i, o]]).sum::<f64>()).collect()
    }

    fn logits(&self, ids: &[i64]) -> Vec<Vec<f64>> {
        let (tokens, positions, head) = (&self.0["wte.weight"], &self.0["wpe.weight"], WIDTH / HEADS);
        let mut xs: Vec<Vec<f64>> = (0..ids.len())
            .map(|s| (0..WIDTH).map(|c| tokens[[ids[s] as usize, c]] + positions[[s, c]]).collect())
            .collect();
        for layer in 0..2 {
            let name = |part: &str| format!("h.{layer}.{part}");
            let qkv: Vec<Vec<f64>> =
                xs.iter().map(|x| self.linear(&self.norm(x, &name("ln_1")), &name("attn.c_attn"))).collect();
            for (s, x) in xs.iter_mut().enumerate() {
                let attend = |c: usize| {
                    let score =
                        |t: usize| (c / head * head..).take(head).map(|f| qkv[s][f] * qkv[t][WIDTH + f]).sum::<f64>();
                    let weight = |t: usize| (score(t) / (head as f64).sqrt()).exp();
                    (0..=s).map(|t| weight(t) * qkv[t][2 * WIDTH + c]).sum::<f64>() / (0..=s).map(weight).sum::<f64>()
                };
                x.iter_mut()
                    .zip(self.linear(&(0..WIDTH).map(attend).collect::<Vec<_>>(), &name("attn.c_proj")))
                    .for_each(|(x, step)| *x += step);
                let gelu = |y: f64| {
                    0.5 * y * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (y + 0.044_715 * y.powi(3))).tanh())
                };
                let hidden: Vec<f64> =
                    self.linear(&self.norm(x, &name("ln_2")), &name("mlp.c_fc")).into_iter().map(gelu).collect();
                x.iter_mut().zip(self.linear(&hidden, &name("mlp.c_proj"))).for_each(|(x, step)| *x += step);
            }
        }
        let words = |x: Vec<f64>| (0..WORDS).map(|word| (0..WIDTH).map(|c| x[c] * tokens[[word, c]]).sum()).collect();
        xs.iter().map(|x| words(self.norm(x, "ln_f"))).collect()
    }
}

#[test]
fn logits_and_perplexity() -> Result<()> {
    let (weights, ids) = (Weights::random(), [3, 16, 0, 3, 9, 1, 12, 5, 5]);
    let tensors = weights.0.iter().map(|(name, array)| (name.clone(), Tensor::from(array.clone()))).collect();
    let model = model::Gpt2::new(tensors, 2, HEADS).unwrap();
    let want = weights.logits(&ids[..CONTEXT]);
    assert_close(model.logits(&ids[..CONTEXT], &|x, _| x), want.concat(), 1e-5);

    let rows = want.into_iter().chain(weights.logits(&ids[CONTEXT..8])).zip(&ids[1..]);
    let loss: f64 =
        rows.map(|(row, &next)| row.iter().map(|logit| logit.exp()).sum::<f64>().ln() - row[next as usize]).sum();
    assert_close(model.perplexity(&ids, &|x, _| x)?, [(loss / 8.0).exp()], 1e-5);
    Ok(())
}
