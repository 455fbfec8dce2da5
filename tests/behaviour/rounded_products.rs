//! A rounded matrix product has the bits of the same sum in a loop nest, draws included.

use dimprec::prelude::*;
use dimprec_tests::{is_same, on_each_instruction_set, values};
use fastrand::Rng;

const CASES: u64 = 400;
const FORMATS: [&str; 8] = ["fp64", "fp32", "tf32", "fp16", "bf16", "e4m3", "float(11,30)", "fixed(8,8)"];
const MODES: [Rounding; 12] = {
    use Rounding::*;
    [
        NearestEven,
        NearestEven,
        NearestAway,
        NearestZero,
        Up,
        Down,
        TowardZero,
        Away,
        Odd,
        Stochastic,
        Stochastic,
        StochasticEven,
    ]
};
/// A batch, rows, two summed axes and columns. The last is cut into pieces and strips.
const SIZES: [[usize; 5]; 5] =
    [[1, 12, 1, 5, 13], [2, 17, 1, 20, 33], [1, 19, 3, 7, 12], [1, 13, 1, 270, 18], [1, 270, 1, 30, 70]];

fn draw(random: &mut Rng, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    let mut entries: Vec<f64> = (0..shape.iter().product()).map(|_| 4.0 * random.f64() - 2.0).collect();
    for special in [f64::NAN, f64::INFINITY, -0.0, 1e-40, 3e-6, 6e4] {
        let place = random.usize(..entries.len());
        entries[place] = special;
    }
    Tensor::from_vec(entries, shape)?.to(dtype).eval()
}

/// Whether it ran as a matrix product.
fn check(seed: u64) -> Result<bool> {
    let mut random = Rng::with_seed(seed);
    let sizes = SIZES[if seed.is_multiple_of(20) { SIZES.len() - 1 } else { random.usize(..SIZES.len() - 1) }];
    let [n, i, k, l, j] = sizes.map(|size| Dim::sized("axis", size));
    let dtype = random.choice([DType::F32, DType::F64, DType::F16, DType::BF16]).unwrap();
    let a = draw(&mut random, dtype, &sizes[..4])?.at((&n, &i, &k, &l));
    let b = draw(&mut random, dtype, &[sizes[0], sizes[4], sizes[2], sizes[3]])?.at((&n, &j, &k, &l));
    // With a copy for each column, the left factor has every axis, and the sum is no matrix product.
    let copies = (&a * dtype.ones(sizes[4])?.at(&j)).order((&n, &i, &k, &l, &j)).eval()?.at((&n, &i, &k, &l, &j));

    let mode = random.choice(MODES).unwrap();
    let [sums, products] = [(); 2].map(|()| random.choice(FORMATS).unwrap().parse::<Format>().unwrap());
    let (rounds_products, is_transposed) = (random.u32(..3) == 0, random.bool());
    let total = |a: &Expr| {
        let sum = || (a * &b).sum((&k, &l));
        let sum = || if rounds_products { prec!(products = (products) => sum()) } else { sum() };
        let total = prec!(accumulate = (sums), round = (mode), seed = (seed) => sum());
        total.order(if is_transposed { (&n, &j, &i) } else { (&n, &i, &j) })
    };
    let (product, nest) = (total(&a), total(&copies));
    assert!(!nest.explain().to_string().contains("matrix product"));
    let want = values(nest);
    on_each_instruction_set(|set| {
        let is_right = values(&product).iter().zip(&want).all(|(&got, &want)| is_same(got, want));
        assert!(is_right, "seed {seed}: {dtype} in {sums}, {mode:?}, of sizes {sizes:?} on {set}");
    });
    Ok(product.explain().to_string().contains("matrix product"))
}

#[test]
fn rounded_products_match_the_loop_nest() -> Result<()> {
    let mut products = 0;
    for seed in 0..CASES {
        products += u64::from(check(seed)?);
    }
    assert!(products > CASES * 2 / 3, "only {products} ran as matrix products");
    Ok(())
}
