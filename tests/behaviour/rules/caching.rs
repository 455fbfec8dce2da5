//! A thread keeps its plans. No plan may serve an expression that differs in anything that its rounding depends on.

use dimprec::Item;
use dimprec::prelude::*;
use dimprec_tests::{uniform, values};

use super::assert_same;

const LEN: usize = 32;
/// Numbers that a rule or a shortcut may single out, and some that none does.
const NUMBERS: [f64; 10] = [0.3, 0.0, -0.0, 1.0, 2.0, 3.0, 1.0625, -9999.0, -1e9, f64::NEG_INFINITY];

type Formula = (&'static str, fn(&Expr, &Expr, f64) -> Expr);

const FORMULAS: [Formula; 8] = [
    ("difference", |x, y, number| x - y + number),
    ("scaling", |x, y, number| x * number * y),
    ("power", |x, y, number| x.abs().pow(number) / y),
    ("dot product", |x, y, number| (x * y).sum(0) * number),
    ("two products", |x, y, number| (x * y).sum(0) + (x * y * number).max(0)),
    ("named product", |x, y, number| {
        expr!({
            let product = x * y;
            product.sum(0) * number
        })
    }),
    ("mask", |x, y, number| (x + y.gt(0).select(0.0, number)).softmax(0)),
    ("choice", |x, y, number| x.lt(number).select(x, y) * y),
];

#[derive(Clone, Copy, Debug)]
enum Aliasing {
    Apart,
    Same,
    Shifted,
    Strided,
    SameGather,
    OtherGather,
    /// Equal in layout to `Apart`, but known to be in e4m3 already.
    Rounded,
}

#[derive(Clone, Copy, Debug)]
struct Case {
    number: f64,
    aliasing: Aliasing,
    chop: Option<Chop>,
    accumulate: Option<Format>,
    seed: u64,
}

impl Case {
    fn operands(self) -> [Expr; 2] {
        let [x, y] = [1, 2].map(|seed| Tensor::from(uniform(2 * LEN, seed).mapv(|value| 4.0 * value as f32)));
        let [a, b] = [0, 1].map(|start| Tensor::arange(start, 2 * LEN as i64, 2).unwrap());
        match self.aliasing {
            Aliasing::Apart => [x.at(..LEN), y.at(..LEN)],
            Aliasing::Same => [x.at(..LEN), x.at(..LEN)],
            Aliasing::Shifted => [x.at(..LEN), x.at(LEN..)],
            Aliasing::Strided => [x.at(..LEN), x.at(Item::stepped(.., 2))],
            Aliasing::SameGather => [x.at(&a), x.at(&a)],
            Aliasing::OtherGather => [x.at(&a), x.at(&b)],
            Aliasing::Rounded => [x, y].map(|operand| operand.round_to(Format::E4M3).eval().unwrap().at(..LEN)),
        }
    }

    fn run(self, formula: Formula) -> Vec<f64> {
        let [x, y] = self.operands();
        prec!(chop = (self.chop), accumulate = (self.accumulate), seed = (self.seed) => {
            values(formula.1(&x, &y, self.number))
        })
    }

    /// This case with one thing changed, so that it follows a plan that nearly fits.
    fn neighbour(mut self, random: &mut fastrand::Rng) -> Self {
        use Aliasing::*;
        let (fp8, stochastic) = (Chop::new(Format::E4M3), Chop::new(Format::E4M3).rounding(Rounding::Stochastic));
        let chops =
            [fp8, fp8.saturate(true), fp8.rounding(Rounding::Up), Chop::new(Format::E5M2), stochastic, stochastic];
        match random.usize(..8) {
            0..=2 => self.number = random.choice(NUMBERS).unwrap(),
            3 | 4 => {
                self.aliasing =
                    random.choice([Apart, Same, Shifted, Strided, SameGather, OtherGather, Rounded]).unwrap()
            }
            5 => self.chop = chops.get(random.usize(..=chops.len())).copied(),
            6 => self.accumulate = random.choice([None, Some(Format::BF16), Some(Format::E5M2)]).unwrap(),
            _ => self.seed += 1,
        }
        self
    }
}

#[test]
fn a_thread_with_plans_gives_what_a_fresh_one_gives() {
    let mut random = fastrand::Rng::with_seed(1);
    for formula in FORMULAS {
        let mut case = Case { number: NUMBERS[0], aliasing: Aliasing::Apart, chop: None, accumulate: None, seed: 0 };
        for _ in 0..400 {
            case = case.neighbour(&mut random);
            let fresh = std::thread::spawn(move || case.run(formula)).join().unwrap();
            assert_same(&case.run(formula), &fresh, &format!("{} with {case:?}", formula.0));
        }
    }
}

#[test]
fn a_plan_that_absorbs_a_product_does_not_serve_one_that_must_not() -> Result<()> {
    let (a, b) = (tensor![1.125, -1.25], tensor![1.125, 1.0]);
    for _ in 0..2 {
        prec!(chop = e4m3 => {
            let (product, twin) = (&a * &b, &a * &b);
            assert_eq!(values(product.sum(0)), [1.0 / 64.0]);
            assert_eq!(values(dims!({ let p = a * b; p.sum(0) })), [0.0]);
            assert_eq!(values(dims!((product.sum(0), twin))?.0), [1.0 / 64.0]);
            assert_eq!(values(dims!((product.sum(0), product))?.0), [0.0]);
        });
    }
    Ok(())
}
