//! A state-vector simulation of the quantum Fourier transform. A pack picks a qubit's bit out of the index.

use std::f64::consts::{FRAC_1_SQRT_2, PI, TAU};
use std::process::ExitCode;
use std::time::Instant;

use dimprec::prelude::*;
use dimprec_examples::{Horizontal, Outcome, Plot};

const QUBITS: usize = 20;
const INPUT: usize = 654_321;

/// Applies a 2 x 2 gate. Qubit 0 is the highest bit.
fn apply(gate: &Tensor, qubit: usize, state: &Tensor) -> Result<Tensor> {
    dims!(|high = 1 << qubit, old, new, low| (gate[new, old] * state[(high, old, low)]).sum(old).order((high, new, low)))
}

/// Turns the amplitudes in which both qubits are 1.
fn controlled_phase(angle: f64, first: usize, second: usize, state: &Tensor) -> Result<Tensor> {
    let turn = Complex::from_polar(1.0, angle);
    dims!(|high = 1 << first, a = 2, middle = 1 << (second - first - 1), b = 2, low| {
        (state[(high, a, middle, b, low)] * if a * b == 1 { turn } else { 1 }).order((high, a, middle, b, low))
    })
}

fn fourier_transform(qubits: usize, input: usize, dtype: DType) -> Result<Tensor> {
    let hadamard =
        prec!(chop = off, dtype = f64 => dims!((tensor![[1.0, 1.0], [1.0, -1.0]] * FRAC_1_SQRT_2).to(dtype)))?;
    let mut state = dtype.zeros(1 << qubits)?;
    dims!(state[input] = 1)?;
    for qubit in 0..qubits {
        state = apply(&hadamard, qubit, &state)?;
        for other in qubit + 1..qubits {
            state = controlled_phase(PI / f64::from(1 << (other - qubit)), qubit, other, &state)?;
        }
    }
    // The circuit leaves the bits in reverse order.
    state.reshape(vec![2; qubits]).permute((0..qubits).rev().collect::<Vec<_>>()).reshape([-1]).eval()
}

fn closed_form(qubits: usize, input: usize) -> Result<Tensor> {
    prec!(dtype = f64 => dims!(|k = 1 << qubits| polar(size(k).rsqrt(), TAU * (input * k % size(k)) / size(k)).order(k)))
}

fn run() -> Outcome {
    let ideal = closed_form(QUBITS, INPUT)?;
    let difference = dims!((fourier_transform(QUBITS, INPUT, DType::C128) - ideal).abs().max(0))?.item::<f64>()?;
    println!("On {QUBITS} qubits in C128, no amplitude is more than {difference:.1e} from the closed form.\n");
    println!("{:14}{:>12}{:>14}{:>10}", "format", "fidelity", "1 - fidelity", "time, s");
    let (mut names, mut line) = (Vec::new(), Vec::new());
    for bits in [23, 16, 10, 7, 5, 3, 2] {
        let (format, start) = (Format::float(8, bits)?, Instant::now());
        let state = prec!(chop = (format) => fourier_transform(QUBITS, INPUT, DType::C64))?.to(DType::C128);
        let fidelity: f64 =
            dims!(|k| (ideal[k].conj() * state[k]).sum(k).norm_sqr() / state[k].norm_sqr().sum(k))?.item()?;
        println!("{format:14}{fidelity:>12.8}{:>14.1e}{:>10.2}", 1.0 - fidelity, start.elapsed().as_secs_f64());
        line.push((names.len() as f64, 1.0 - fidelity));
        names.push(bits.to_string());
    }
    let (horizontal, lines) = (Horizontal::Names(names), vec![("8 exponent bits".to_owned(), line)]);
    Plot {
        title: "Quantum Fourier transform on 20 qubits",
        x_label: "significand bits",
        y_label: "1 - fidelity",
        horizontal,
        lines,
    }
    .save("quantum.svg")
}

fn main() -> ExitCode {
    dimprec_examples::exit(run())
}

#[test]
fn the_circuit_matches_the_closed_form() -> Result<()> {
    let (got, want) = (fourier_transform(QUBITS, INPUT, DType::C128)?, closed_form(QUBITS, INPUT)?);
    assert!(dims!((got - want).norm(0))?.item::<f64>()? < 1e-13);
    Ok(())
}
