//! GPT-2's perplexity in narrow formats.

mod model;
mod source;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use dimprec::prelude::*;
use dimprec_examples::{Horizontal, Outcome, Plot};
use indicatif::ProgressBar;
use model::{Affine, Gpt2, Rounder};
use source::Source;

/// Prints GPT-2's perplexity on a text with its linear layers in each of several formats, and plots it.
///
/// "Weights" rounds the weights of the four linear maps of each layer, and "and activations" their inputs too.
/// Scales run along the input features. The embeddings and all other arithmetic stay in f32.
#[derive(Parser)]
struct Arguments {
    /// A UTF-8 text file [default: a built-in paragraph]
    text: Option<PathBuf>,
    /// A name on the Hugging Face hub, or a folder with config.json, model.safetensors and tokenizer.json
    #[arg(long, default_value = "distilbert/distilgpt2")]
    model: String,
    /// Print only the f32 perplexity of the "ids" in this JSON file, and check any "argmax" and top logits in it
    #[arg(long, value_name = "FILE", conflicts_with_all = ["text", "audit", "time"])]
    ids: Option<PathBuf>,
    /// List the operations of one layer that lose the most when all of them are rounded to this format
    #[arg(long, value_name = "FORMAT")]
    audit: Option<Format>,
    /// The layer to audit, from 0
    #[arg(long, default_value_t = 0, requires = "audit")]
    layer: usize,
    /// Time a forward pass over this many tokens, in f32 and with every operation rounded to bf16
    #[arg(long, value_name = "TOKENS", conflicts_with_all = ["text", "audit"])]
    time: Option<usize>,
    /// Where to write the plot
    #[arg(long, default_value = "gpt2.svg")]
    plot: PathBuf,
}

const TEXT: &str = "A computer stores each number in a fixed number of bits, so almost every result has to be rounded. \
With fewer bits the machine runs faster and uses less memory, but the errors grow, and at some point the answer is no \
longer worth having.";

const UNROUNDED: &Rounder = &|x, _| x;

const SCHEMES: [(&str, &Rounder); 8] = [
    ("fp32", UNROUNDED),
    ("fp16", &|x, _| x.round_to(Format::FP16)),
    ("bf16", &|x, _| x.round_to(Format::BF16)),
    ("int8", &|x, along| x.quantize(Scaled::symmetric(8), along)),
    ("scaled e4m3", &|x, along| x.quantize(Scaled::absmax(Format::E4M3), along)),
    ("MXFP8", &|x, along| x.quantize(Scaled::MXFP8_E4M3, along)),
    ("NVFP4", &|x, along| x.quantize(Scaled::NVFP4, along)),
    ("MXFP4", &|x, along| x.quantize(Scaled::MXFP4, along)),
];

fn compare_formats(model: &Gpt2, ids: &[i64], plot: &Path) -> Outcome {
    let (progress, mut lines) = (
        ProgressBar::new(SCHEMES.len() as u64),
        ["weights", "and activations"].map(|name| (name.to_owned(), Vec::new())),
    );
    println!("The perplexity of {} tokens:\n{:14}{:>10}{:>18}", ids.len(), "format", lines[0].0, lines[1].0);
    for (position, (name, rounded)) in progress.wrap_iter(SCHEMES.into_iter().enumerate()) {
        let mut narrow = model.clone();
        for Affine(weight, _) in narrow.layers.iter_mut().flat_map(|layer| &mut layer.linears) {
            *weight = dims!(|i, o| rounded(weight[i, o], &i).order(i, o))?;
        }
        let perplexities = [narrow.perplexity(ids, UNROUNDED)?, narrow.perplexity(ids, rounded)?];
        progress.suspend(|| println!("{name:14}{:>10.3}{:>18.3}", perplexities[0], perplexities[1]));
        lines.iter_mut().zip(perplexities).for_each(|(line, perplexity)| line.1.push((position as f64, perplexity)));
    }
    progress.finish_and_clear();
    let horizontal = Horizontal::Names(SCHEMES.map(|scheme| scheme.0.to_owned()).into());
    Plot {
        title: "GPT-2 with narrow linear layers",
        x_label: "format",
        y_label: "perplexity",
        horizontal,
        lines: lines.into(),
    }
    .save(plot)
}

fn audit(model: &Gpt2, ids: &[i64], format: Format, number: usize) -> Outcome {
    let layer =
        model.layers.get(number).ok_or(format!("there is no layer {number}; the model has {}", model.layers.len()))?;
    let x = model.features(&ids[..ids.len().min(128)], number, UNROUNDED)?;
    let mut audit = prec!(chop = (format) => model.layer(&x, layer, UNROUNDED)).audit()?;
    let first_overflow =
        audit.rows.iter().position(|row| row.overflows > 0).map(|position| audit.rows.remove(position));
    audit.rows.sort_by(|a, b| b.growth.total_cmp(&a.growth));
    audit.rows = first_overflow.into_iter().chain(audit.rows).take(10).collect();
    print!("The ten operations of layer {number} at which the error grows most:\n{audit}");
    Ok(())
}

fn time(mut model: Gpt2, tokens: usize) -> Outcome {
    let ids = Tensor::randint(0, model.tokens.shape().first().map_or(0, |&words| words as i64), tokens)?.to_vec()?;
    let median_seconds = |model: &Gpt2| {
        let mut seconds = Vec::new();
        for _ in 0..11 {
            let start = Instant::now();
            model.logits(&ids, UNROUNDED)?;
            seconds.push(start.elapsed().as_secs_f64());
        }
        seconds.sort_by(f64::total_cmp);
        Ok::<_, Error>(seconds[5])
    };
    println!("f32\t{:.4}", median_seconds(&model)?);
    let layers = model.layers.iter_mut().flat_map(|layer| layer.norms.iter_mut().chain(&mut layer.linears));
    let affines = layers.chain([&mut model.norm]).flat_map(|Affine(weight, bias)| [weight, bias]);
    for tensor in affines.chain([&mut model.tokens, &mut model.positions]) {
        *tensor = tensor.round_to(Format::BF16).eval()?;
    }
    println!("bf16\t{:.4}", prec!(chop = bf16 => median_seconds(&model))?);
    Ok(())
}

fn check_ids(source: &Source, path: &Path) -> Outcome {
    let case = source::read_json(path)?;
    let whole = |value: &serde_json::Value| value.as_f64().filter(|id| id.fract() == 0.0).map(|id| id as i64);
    let integers = |key: &str| case[key].as_array()?.iter().map(whole).collect::<Option<Vec<_>>>();
    let ids = integers("ids")
        .filter(|ids| ids.len() >= 2)
        .ok_or(format!("{} needs \"ids\": a list of at least two integers", path.display()))?;
    let model = source.model()?;
    println!("perplexity {:.4}", model.perplexity(&ids, UNROUNDED)?);
    if let (Some(argmax), Some(top_ids), Some(top)) =
        (integers("argmax"), integers("last_top_ids"), case["last_top_logits"].as_array())
    {
        let (logits, top) =
            (model.logits(&ids, UNROUNDED)?, top.iter().filter_map(serde_json::Value::as_f64).collect::<Vec<_>>());
        let (right, gap) = dims!(((logits.argmax(1) == argmax).sum(0), (logits[-1, top_ids] - top).abs().max(0)))?;
        eprintln!(
            "{} of {} argmaxes agree, and the top logits are within {:.1e}",
            right.item::<i64>()?,
            ids.len(),
            gap.item::<f64>()?
        );
    }
    Ok(())
}

fn run(arguments: Arguments) -> Outcome {
    let source = Source(&arguments.model);
    if let Some(path) = &arguments.ids {
        return check_ids(&source, path);
    }
    if let Some(tokens) = arguments.time {
        return time(source.model()?, tokens);
    }
    let text = arguments.text.as_deref().map_or(Ok(TEXT.to_owned()), source::read_text)?;
    let ids = source.encode(text.trim())?;
    if ids.len() < 2 {
        return Err("the text needs at least two tokens".into());
    }
    match arguments.audit {
        Some(format) => audit(&source.model()?, &ids, format, arguments.layer),
        None => compare_formats(&source.model()?, &ids, &arguments.plot),
    }
}

fn main() -> ExitCode {
    dimprec_examples::exit(run(Arguments::parse()))
}
