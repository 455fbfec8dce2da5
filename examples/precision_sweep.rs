//! A soft nearest-neighbour classifier, written once and run in many formats.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use dimprec::prelude::*;
use dimprec_examples::{Horizontal, Outcome, Plot};

/// Classifies images in f64 and in narrower formats, and reports what each one loses.
///
/// The first 56% of the images are the memory, and the rest are queries. Pixels are scaled to at most 1. A query
/// weighs the memory by softmax(-4 x squared distance), and takes the label with the most weight.
#[derive(Parser)]
struct Arguments {
    /// A .npy array with one image, of any shape, per entry of its first axis [default: handwritten digits]
    #[arg(requires = "labels")]
    images: Option<PathBuf>,
    /// A .npy array with one whole number per image
    labels: Option<PathBuf>,
    /// Where to write the plot of error against format
    #[arg(long, default_value = "precision_sweep.svg")]
    plot: PathBuf,
}

const FORMATS: [Format; 7] =
    [Format::FP32, Format::TF32, Format::FP16, Format::BF16, Format::E5M2, Format::E4M3, Format::E2M1];

struct Data {
    memory: Tensor,
    known: Tensor,
    queries: Tensor,
    answers: Tensor,
    classes: usize,
}

/// The weight of each class for each query.
fn classify(Data { memory, known, queries, classes, .. }: &Data) -> Result<Tensor> {
    dims!(|q, m, pixel, class = classes| {
        let difference = queries[q, pixel] - memory[m, pixel];
        let distance = (difference * difference).sum(pixel);
        ((-4 * distance).softmax(m) * (known[m] == class)).sum(m).order(q, class)
    })
}

fn count_right(weights: &Tensor, data: &Data) -> Result<i64> {
    dims!(|q, class| (weights[q, class].argmax(class) == data.answers[q]).sum(q))?.item()
}

fn load(images_path: &Path, labels_path: &Path) -> Outcome<Data> {
    let (images, labels) = (Tensor::load(images_path)?, Tensor::load(labels_path)?);
    let (images_name, labels_name, count) =
        (images_path.display(), labels_path.display(), images.shape().first().copied().unwrap_or(1));
    if labels.len() != count || labels.shape().first() != Some(&count) {
        return Err(format!(
            "{images_name} has {count} images, but {labels_name} has the shape {:?}; it needs one label each",
            labels.shape()
        )
        .into());
    }
    if count < 2
        || images.is_empty()
        || images.dtype().is_complex()
        || !dims!(images.is_finite().all(..))?.item::<bool>()?
    {
        return Err(format!("{images_name} must hold at least two images, of finite real numbers").into());
    }
    if labels.dtype().is_complex() || !dims!((labels.floor() == labels).all(..))?.item::<bool>()? {
        return Err(format!("{labels_name} must hold whole numbers").into());
    }
    // Labels may be any integers, so they are numbered in order.
    let mut names = labels.to_vec::<i64>()?;
    let labels = names.clone();
    names.sort_unstable();
    names.dedup();
    let labels =
        Tensor::from(labels.iter().map(|label| names.partition_point(|name| name < label) as i64).collect::<Vec<_>>());
    let pixels = images.to(DType::F64).reshape([count as i64, -1]);
    let (pixels, split) = (dims!(pixels / pixels.abs().max(..).maximum(f64::MIN_POSITIVE))?, count * 1000 / 1797);
    let (memory, known, queries, answers) =
        dims!((pixels[..split], labels[..split], pixels[split..], labels[split..]))?;
    Ok(Data { memory, known, queries, answers, classes: names.len() })
}

fn run(Arguments { images, labels, plot }: Arguments) -> Outcome {
    let [images, labels] = images.zip(labels).map_or_else(dimprec_examples::digits, Into::into);
    let mut data = load(&images, &labels)?;
    let exact = classify(&data)?;
    let report = |format: &str, mode: &str, data: &Data| -> Result<f64> {
        let start = Instant::now();
        let (weights, milliseconds, queries) =
            (classify(data)?, start.elapsed().as_secs_f64() * 1e3, data.answers.len());
        let (right, error) = prec!(chop = off => (count_right(&weights, data)?, dims!((weights - exact).norm(..) / exact.norm(..))?.item()?));
        println!(
            "{format:8}{mode:14}{:>12}{:>9.2}%{error:>11.1e}{milliseconds:>10.1}",
            format!("{right}/{queries}"),
            100.0 * right as f64 / queries as f64
        );
        Ok(error)
    };
    println!("{:8}{:14}{:>12}{:>10}{:>11}{:>10}", "format", "rounding", "right", "accuracy", "error", "time, ms");
    report("f64", "", &data)?;

    // `f32` holds every one of the formats, and is twice as quick.
    (data.memory, data.queries) = dims!((data.memory.to(DType::F32), data.queries.to(DType::F32)))?;
    let modes = [Rounding::NearestEven, Rounding::Stochastic];
    let mut lines = modes.map(|mode| (mode.to_string(), Vec::new()));
    for (position, format) in FORMATS.into_iter().enumerate() {
        for (mode, (name, line)) in modes.into_iter().zip(&mut lines) {
            line.push((
                position as f64,
                prec!(chop = (format), round = (mode), seed = 1 => report(&format.to_string(), name, &data))?,
            ));
        }
    }
    let horizontal = Horizontal::Names(FORMATS.map(|format| format.to_string()).into());
    Plot {
        title: "Soft nearest neighbours: error by format",
        x_label: "format",
        y_label: "relative error of the weights",
        horizontal,
        lines: lines.into(),
    }
    .save(plot)
}

fn main() -> ExitCode {
    dimprec_examples::exit(run(Arguments::parse()))
}

#[test]
fn f64_matches_numpy() -> Outcome {
    let [images, labels] = dimprec_examples::digits();
    let data = load(&images, &labels)?;
    let weights = classify(&data)?;
    assert_eq!((count_right(&weights, &data)?, data.answers.len()), (771, 797));
    let mean_weight: f64 = dims!(|q| weights[q, data.answers[q]].mean(q))?.item()?;
    assert!((mean_weight - 0.954_930_646_062_909_3).abs() < 1e-12);
    Ok(())
}

#[test]
fn bad_files_get_one_line() {
    let [images, labels] = dimprec_examples::digits();
    for (images, labels, cause) in
        [(&images, &images, "one label each"), (&PathBuf::from("missing.npy"), &labels, "missing.npy")]
    {
        assert!(
            load(images, labels)
                .is_err_and(|error| error.to_string().contains(cause) && !error.to_string().contains('\n'))
        );
    }
}
