//! `sparse.jsonl` and `jacobians.json`.

use dimprec::prelude::*;
use dimprec_tests::{tasks, values};
use serde_json::Value;

use crate::{integer, list, sizes, text};

fn numbers(all: &Value) -> Vec<f64> {
    list(all).iter().map(|number| number.as_f64().unwrap()).collect()
}

fn array(array: &Value) -> Tensor {
    Tensor::from_vec(numbers(&array["data"]), sizes(&array["shape"])).unwrap()
}

fn sparse(described: &Value) -> SparseTensor {
    let axes: Vec<&Value> = list(&described["out"]).iter().chain(list(&described["primal"])).collect();
    let mut dims: Vec<Dim> = Vec::new();
    for axis in &axes {
        let partner = axis["other_id"].as_u64().and_then(|other| dims.get(other as usize)).cloned();
        dims.push(partner.unwrap_or_else(|| Dim::sized(format!("a{}", dims.len()), integer(&axis["size"]) as usize)));
    }
    let bound = |values: Tensor| {
        let stored = (0..values.shape().len())
            .map(|stored| dims[axes.iter().position(|axis| axis["val_dim"] == stored).unwrap()].clone());
        values.at(stored.collect::<Vec<_>>()).eval().unwrap()
    };
    let (out, primal) = dims.split_at(list(&described["out"]).len());
    SparseTensor::new(out, primal, Some(&described["val"]).filter(|values| !values.is_null()).map(array).map(bound))
        .unwrap()
}

pub fn check_sparse(case: &Value) {
    let left = sparse(&case["lhs"]);
    let result = match text(&case["op"]) {
        "mul" => (&left * &sparse(&case["rhs"])).unwrap(),
        "add" => (&left + &sparse(&case["rhs"])).unwrap(),
        _ => left.clone(),
    };
    let (dense, want) = (result.dense().unwrap(), array(&case["expect"]));
    assert_eq!((dense.shape(), values(&dense)), (want.shape(), values(&want)));
    assert!(result.stored_len() as i64 <= integer(&case["max_stored"]), "{result}");
    if let Some(muls) = case["num_muls"].as_u64() {
        assert_eq!(left.mul_cost(&sparse(&case["rhs"])), Ok(muls as usize));
    }
}

/// The most that `Search` may cost, where the task is of scalars.
type Task = (&'static str, fn(&[Expr]) -> Vec<Expr>, Option<usize>);

const TASKS: [Task; 6] = [
    ("RoeFlux_1d", tasks::roe_flux, Some(300)),
    ("RobotArm_6DOF", tasks::robot_arm, Some(221)),
    ("HumanHeartDipole", tasks::heart_dipole, Some(148)),
    ("PropaneCombustion", tasks::propane_combustion, Some(88)),
    ("MLP", tasks::mlp, None),
    ("PlainMLP", tasks::plain_mlp, None),
];

pub fn check_jacobians(cases: &Value) {
    for (name, function, most_searched) in TASKS {
        let case = &cases[name];
        let inputs: Vec<Tensor> = list(&case["inputs"]).iter().map(array).collect();
        let inputs: Vec<&Tensor> = inputs.iter().collect();
        let trace = |order: Elimination| Jacobian::trace(function, &inputs, order).unwrap();
        let [forward, reverse, markowitz, search] =
            [Elimination::Forward, Elimination::Reverse, Elimination::Markowitz, Elimination::Search].map(trace);
        let mut shuffled = forward.order().to_vec();
        fastrand::Rng::with_seed(3).shuffle(&mut shuffled);
        let replayed = trace(Elimination::Order(search.order().to_vec()));
        assert_eq!(replayed.cost(), search.cost(), "{name}");

        for jacobian in [&forward, &reverse, &markowitz, &search, &replayed, &trace(Elimination::Order(shuffled))] {
            let blocks = jacobian.eval(&inputs).unwrap();
            for (output, want) in list(&case["jacobian"]).iter().map(numbers).enumerate() {
                let got: Vec<f64> =
                    (0..inputs.len()).flat_map(|input| values(blocks.get(output, input).dense())).collect();
                let tolerance = 1e-12 * want.iter().fold(0.0, |largest, value| value.abs().max(largest));
                let is_close =
                    got.len() == want.len() && got.iter().zip(&want).all(|(got, want)| (got - want).abs() <= tolerance);
                assert!(is_close, "{name}, row {output}, order {:?}: {got:?}, not {want:?}", jacobian.order());
            }
        }
        println!("{name}: {:?}", [&forward, &reverse, &markowitz, &search].map(|jacobian| jacobian.cost().muls));
        assert!([&forward, &reverse, &markowitz].iter().all(|other| search.cost().muls <= other.cost().muls), "{name}");
        if let Some(most_searched) = most_searched {
            assert_eq!(
                [forward.cost().muls, reverse.cost().muls],
                ["forward", "reverse"].map(|mode| integer(&case["muls"][mode]) as usize),
                "{name}"
            );
            assert!(search.cost().muls <= most_searched, "{name}: {:?}", search.cost());
        }
    }
}
