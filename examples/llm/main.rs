//! The perplexity of GPT-2 and Llama models in mixed precision.

mod config;
mod hub;
mod model;
mod reports;
mod source;
mod weights;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use dimprec::prelude::*;
use dimprec_examples::Outcome;
use serde_json::Value;
use source::{Source, read_json, read_text};

/// Prints a language model's perplexity on a text with its linear maps in each of several formats, and plots it.
///
/// The regions are layerN/attn/{q,k,v,out}, layerN/attend, layerN/mlp/{gate,up,down} and head.
#[derive(Parser)]
struct Arguments {
    /// A UTF-8 text file [default: a built-in paragraph]
    text: Option<PathBuf>,
    /// A name on the Hugging Face hub, or a folder with config.json, model.safetensors and tokenizer.json
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M")]
    model: String,
    /// Take the "ids" in this JSON file for the text, print only their perplexity, and check any logits in it
    #[arg(long, value_name = "FILE", conflicts_with_all = ["text", "time"])]
    ids: Option<PathBuf>,
    /// Run under the recipe in this file, with lines such as `**/mlp/*: factors = mxfp4`
    #[arg(long, value_name = "FILE", conflicts_with = "tune")]
    recipe: Option<PathBuf>,
    /// Find the cheapest recipe that raises the perplexity by at most this much, and plot each layer's sensitivity
    #[arg(long, value_name = "PERCENT", conflicts_with_all = ["audit", "time"])]
    tune: Option<f64>,
    /// Settings that tuning may choose, cheapest first; may be repeated
    #[arg(long, value_name = "SETTINGS", requires = "tune", default_values = reports::CANDIDATES)]
    candidate: Vec<Settings>,
    /// Where to write the recipe that tuning finds [default: only print it]
    #[arg(long, value_name = "FILE", requires = "tune")]
    save: Option<PathBuf>,
    /// List the operations of one layer that lose the most when all of them are rounded to this format
    #[arg(long, value_name = "FORMAT")]
    audit: Option<Format>,
    /// The layer to audit, from 0
    #[arg(long, default_value_t = 0, requires = "audit")]
    layer: usize,
    /// Time a forward pass over this many tokens, in f32 and in bf16
    #[arg(long, value_name = "TOKENS", conflicts_with_all = ["text", "audit"])]
    time: Option<usize>,
    /// Where to write the plot
    #[arg(long, default_value = "llm.svg")]
    plot: PathBuf,
}

const TEXT: &str = "A computer stores each number in a fixed number of bits, so almost every result has to be rounded. \
With fewer bits the machine runs faster and uses less memory, but the errors grow, and at some point the answer is no \
longer worth having.";

/// The whole numbers of a JSON list.
fn integers(list: &Value) -> Option<Vec<i64>> {
    list.as_array()?.iter().map(|value| value.as_f64().filter(|id| id.fract() == 0.0).map(|id| id as i64)).collect()
}

fn ids_of(arguments: &Arguments, case: Option<&Value>) -> Outcome<Vec<i64>> {
    let ids = match case {
        Some(case) => integers(&case["ids"]).ok_or("the file of `--ids` needs \"ids\": a list of integers")?,
        None => {
            let text = arguments.text.as_deref().map_or(Ok(TEXT.to_owned()), read_text)?;
            Source(&arguments.model).encode(text.trim())?
        }
    };
    if ids.len() < 2 { Err("the text needs at least two tokens".into()) } else { Ok(ids) }
}

fn run(arguments: &Arguments) -> Outcome {
    let source = Source(&arguments.model);
    let recipe: Recipe = arguments.recipe.as_deref().map_or(Ok(String::new()), read_text)?.parse()?;
    if arguments.tune.is_some_and(|percent| !(0.0..f64::INFINITY).contains(&percent)) {
        return Err("`--tune` takes a percentage from 0".into());
    }
    let load = |dtype: DType| -> Outcome<model::Model> {
        let model = source.model(dtype)?;
        // Building the expression enters every region, so a pattern that names none is refused before any work.
        prec!(recipe = (&recipe) => model.logits(&[0], Ok).and_then(|logits| logits.dtype()).and(recipe.check()))?;
        Ok(model)
    };
    if let Some(tokens) = arguments.time {
        return [DType::F32, DType::BF16]
            .into_iter()
            .try_for_each(|dtype| reports::time(&load(dtype)?, &recipe, tokens));
    }
    let case = arguments.ids.as_deref().map(read_json).transpose()?;
    let (ids, model) = (ids_of(arguments, case.as_ref())?, load(DType::F32)?);
    prec!(recipe = (&recipe) => {
        if let Some(format) = arguments.audit {
            reports::audit(&model, &ids, format, arguments.layer)
        } else if let Some(percent) = arguments.tune {
            reports::tune(&model, &ids, (&arguments.candidate, percent), arguments.save.as_deref(), &arguments.plot)
        } else if case.is_some() || arguments.recipe.is_some() {
            println!("perplexity {:.4}", model.perplexity(&ids)?);
            case.map_or(Ok(()), |case| reports::check_logits(&model, &ids, &case))
        } else {
            reports::compare_formats(&model, &ids, &arguments.plot)
        }
    })
}

fn main() -> ExitCode {
    dimprec_examples::exit(run(&Arguments::parse()))
}
