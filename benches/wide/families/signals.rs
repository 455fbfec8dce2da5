//! Filters and spectra.

use dimprec::prelude::*;

use crate::input::{normal, uniform, weights};
use crate::program::{Program, family};

family! {
    Open fir_filter [20_000, 900_000],
    Open mel_spectrogram [45, 2700],
    HeldBack autocorrelation [5000, 300_000],
    Open demodulation [12_000, 700_000],
    Open moving_average [7000, 330_000],
    HeldBack median_filter [3000, 170_000],
}

fn fir_filter(len: usize) -> Program {
    Program::new([normal([len]), weights([31], 31)], |[x, taps]| expr!(|t, k| (x[t + k] * taps[k]).sum(k).order(t)))
}

/// Frames of 200 samples, 80 apart, against a windowed basis of cosines and sines.
fn mel_spectrogram(frames: usize) -> Program {
    let inputs = [normal([80 * frames + 120]), weights([2, 101, 200], 200), uniform([101, 40], 0.0, 1.0)];
    Program::new(inputs, |[x, basis, bands]| {
        expr!(|t, k, part, f, m| {
            let power = (basis[part, f, k] * x[80 * t + k]).sum(k).square().sum(part);
            ((power * bands[f, m]).sum(f) + 1e-6).ln().order(t, m)
        })
    })
}

fn autocorrelation(len: usize) -> Program {
    Program::new([normal([len])], |[x]| {
        let centred = x - x.mean(0);
        expr!(|t, lag = 50| (centred[t + lag] * centred[..-49][t]).mean(t).order(lag))
    })
}

/// Mixes down to the baseband, and takes the phase between neighbouring samples.
fn demodulation(len: usize) -> Program {
    Program::new([normal([len]).of(DType::C64), uniform([len], -3.0, 3.0)], |[z, carrier]| {
        expr!({
            let mixed = z * polar(1, -carrier);
            (mixed[1..] * mixed[..-1].conj()).arg()
        })
    })
}

fn moving_average(len: usize) -> Program {
    Program::new([normal([len, 13])], |[x]| {
        let totals = x.cumsum(0);
        expr!((totals[60..] - totals[..-60]) / 60)
    })
}

fn median_filter(len: usize) -> Program {
    Program::new([normal([len])], |[x]| expr!(|t, k = 7| x[t + k].sort(k).index(k, 3).order(t)))
}
