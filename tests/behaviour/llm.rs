//! The example's model code, on tiny random models, against naive loops.

#[path = "../../examples/llm/config.rs"]
mod config;
#[path = "../../examples/llm/model.rs"]
mod model;
#[path = "../../examples/llm/weights.rs"]
mod weights;

use std::cell::RefCell;
use std::collections::BTreeMap;

use config::Config;
use dimprec::ndarray::ArrayD;
use dimprec::prelude::*;
use dimprec_tests::{assert_close, uniform, values};
use model::{Model, evaluated};
use serde_json::{Value, json};

const WIDTH: usize = 16;
const HEADS: usize = 4;
const HEAD: usize = WIDTH / HEADS;
const WORDS: usize = 17;
const CONTEXT: usize = 6;
const IDS: [i64; 9] = [3, 16, 0, 3, 9, 1, 12, 5, 5];

/// A model in plain loops. It makes up each tensor when it first needs it.
struct Naive {
    json: Value,
    tensors: RefCell<BTreeMap<String, ArrayD<f64>>>,
}

fn plus(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}

impl Naive {
    fn new(base: Value, changes: Value) -> Self {
        let mut json = base;
        json.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        Self { json, tensors: RefCell::default() }
    }

    fn gpt2(changes: Value) -> Self {
        Self::new(
            json!({"model_type": "gpt2", "n_layer": 2, "n_head": HEADS, "n_embd": WIDTH, "n_positions": CONTEXT}),
            changes,
        )
    }

    fn llama(changes: Value) -> Self {
        let base = json!({"model_type": "llama", "num_hidden_layers": 2, "num_attention_heads": HEADS, "hidden_size": WIDTH,
            "num_key_value_heads": 2, "max_position_embeddings": CONTEXT, "rms_norm_eps": 0.01, "rope_theta": 30.0});
        Self::new(base, changes)
    }

    fn is_gpt2(&self) -> bool {
        self.json["model_type"] == "gpt2"
    }

    fn tensor(&self, name: &str, shape: &[usize]) -> ArrayD<f64> {
        let seed = self.tensors.borrow().len() as u64;
        self.tensors.borrow_mut().entry(name.to_owned()).or_insert_with(|| uniform(shape, seed) / 2.0).clone()
    }

    fn norm(&self, x: &[f64], name: &str) -> Vec<f64> {
        let mean = if self.is_gpt2() { x.iter().sum::<f64>() / WIDTH as f64 } else { 0.0 };
        let epsilon = self.json["layer_norm_epsilon"].as_f64().or(self.json["rms_norm_eps"].as_f64()).unwrap_or(1e-5);
        let deviation = (x.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / WIDTH as f64 + epsilon).sqrt();
        let gain = self.tensor(&format!("{name}.weight"), &[WIDTH]);
        self.with_bias((0..WIDTH).map(|c| (x[c] - mean) / deviation * gain[c]).collect(), name, self.is_gpt2())
    }

    fn with_bias(&self, x: Vec<f64>, name: &str, has_bias: bool) -> Vec<f64> {
        if has_bias { plus(&x, self.tensor(&format!("{name}.bias"), &[x.len()]).as_slice().unwrap()) } else { x }
    }

    fn linear(&self, x: &[f64], name: &str, len: usize) -> Vec<f64> {
        let own = |shape: &[usize]| self.tensor(&format!("{name}.weight"), shape);
        let weight = if self.is_gpt2() { own(&[x.len(), len]).reversed_axes() } else { own(&[len, x.len()]) };
        let y = (0..len).map(|o| (0..x.len()).map(|i| x[i] * weight[[o, i]]).sum()).collect();
        self.with_bias(y, name, self.is_gpt2() || (self.json["attention_bias"] == true && name.contains("attn")))
    }

    fn turned(&self, x: Vec<f64>, place: usize) -> Vec<f64> {
        let stretch = self.json["rope_scaling"]["factor"].as_f64().unwrap_or(1.0);
        let entry = |c: usize| {
            let (sin, cos) =
                (place as f64 / stretch * 30f64.powf(-2.0 * (c % (HEAD / 2)) as f64 / HEAD as f64)).sin_cos();
            x[c] * cos + sin * if c % HEAD < HEAD / 2 { -x[c + HEAD / 2] } else { x[c - HEAD / 2] }
        };
        (0..x.len()).map(entry).collect()
    }

    fn queries_keys_values(&self, x: &[f64], layer: usize, place: usize) -> [Vec<f64>; 3] {
        if self.is_gpt2() {
            let all =
                self.linear(&self.norm(x, &format!("h.{layer}.ln_1")), &format!("h.{layer}.attn.c_attn"), 3 * WIDTH);
            return [0, 1, 2].map(|part| all[part * WIDTH..][..WIDTH].to_vec());
        }
        let x = self.norm(x, &format!("model.layers.{layer}.input_layernorm"));
        let part =
            |name: &str, len: usize| self.linear(&x, &format!("model.layers.{layer}.self_attn.{name}_proj"), len);
        [self.turned(part("q", WIDTH), place), self.turned(part("k", 2 * HEAD), place), part("v", 2 * HEAD)]
    }

    fn perceptron(&self, x: &[f64], layer: usize) -> Vec<f64> {
        if self.is_gpt2() {
            let gelu =
                |y: f64| 0.5 * y * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (y + 0.044_715 * y.powi(3))).tanh());
            let activation = |y: &f64| if self.json["activation_function"] == "relu" { y.max(0.0) } else { gelu(*y) };
            let up = self.linear(&self.norm(x, &format!("h.{layer}.ln_2")), &format!("h.{layer}.mlp.c_fc"), 24);
            return self.linear(&Vec::from_iter(up.iter().map(activation)), &format!("h.{layer}.mlp.c_proj"), WIDTH);
        }
        let name = |part: &str| format!("model.layers.{layer}.{part}");
        let x = self.norm(x, &name("post_attention_layernorm"));
        let [gate, up] = ["mlp.gate_proj", "mlp.up_proj"].map(|part| self.linear(&x, &name(part), 24));
        let hidden: Vec<f64> = gate.iter().zip(up).map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up).collect();
        self.linear(&hidden, &name("mlp.down_proj"), WIDTH)
    }

    fn logits(&self, ids: &[i64]) -> Vec<Vec<f64>> {
        let is_gpt2 = self.is_gpt2();
        let tokens = self.tensor(if is_gpt2 { "wte.weight" } else { "model.embed_tokens.weight" }, &[WORDS, WIDTH]);
        let places = self.tensor("wpe.weight", &[CONTEXT, WIDTH]) * f64::from(u8::from(is_gpt2));
        let embedded = |s: usize| (0..WIDTH).map(|c| tokens[[ids[s] as usize, c]] + places[[s, c]]).collect();
        let mut xs: Vec<Vec<f64>> = (0..ids.len()).map(embedded).collect();
        for layer in 0..2 {
            let parts: Vec<_> = (0..).zip(&xs).map(|(s, x)| self.queries_keys_values(x, layer, s)).collect();
            let by_layer = if self.json["scale_attn_by_inverse_layer_idx"] == true { layer + 1 } else { 1 };
            for (s, x) in xs.iter_mut().enumerate() {
                let seen = || (s + 1).saturating_sub(self.json["sliding_window"].as_u64().unwrap_or(99) as usize)..=s;
                let attend = |c: usize| {
                    let (own, shared) = (c / HEAD * HEAD, c / HEAD / if is_gpt2 { 1 } else { 2 } * HEAD);
                    let score =
                        |t: usize| (0..HEAD).map(|f| parts[s][0][own + f] * parts[t][1][shared + f]).sum::<f64>();
                    let weight = |t: usize| (score(t) / (HEAD as f64).sqrt() / by_layer as f64).exp();
                    seen().map(|t| weight(t) * parts[t][2][shared + c % HEAD]).sum::<f64>()
                        / seen().map(weight).sum::<f64>()
                };
                let out = if is_gpt2 {
                    format!("h.{layer}.attn.c_proj")
                } else {
                    format!("model.layers.{layer}.self_attn.o_proj")
                };
                *x = plus(x, &self.linear(&Vec::from_iter((0..WIDTH).map(attend)), &out, WIDTH));
                *x = plus(x, &self.perceptron(x, layer));
            }
        }
        let is_tied = self.json["tie_word_embeddings"].as_bool().unwrap_or(is_gpt2);
        let head = if is_tied { tokens } else { self.tensor("lm_head.weight", &[WORDS, WIDTH]) };
        let words = |x: Vec<f64>| (0..WORDS).map(|word| (0..WIDTH).map(|c| x[c] * head[[word, c]]).sum()).collect();
        xs.iter().map(|x| words(self.norm(x, if is_gpt2 { "ln_f" } else { "model.norm" }))).collect()
    }

    fn model(&self) -> Model {
        self.logits(&IDS[..1]);
        let (config, tensors) = (Config::new(&self.json).unwrap(), self.tensors.borrow());
        let weights = weights::load(&config, DType::F64, |name| Some(Ok(tensors.get(name)?.clone().into()))).unwrap();
        Model { config, weights }
    }
}

#[test]
fn logits_and_perplexity_obey_the_config() -> Result<()> {
    let models = [
        Naive::gpt2(json!({})),
        Naive::gpt2(json!({"activation_function": "relu", "layer_norm_epsilon": 0.1})),
        Naive::gpt2(json!({"scale_attn_by_inverse_layer_idx": true, "tie_word_embeddings": false})),
        Naive::llama(json!({"tie_word_embeddings": true})),
        Naive::llama(json!({"attention_bias": true, "rope_scaling": {"rope_type": "linear", "factor": 3.0}})),
        Naive::llama(json!({"model_type": "mistral", "sliding_window": 3})),
    ];
    for naive in models {
        let (model, want) = (naive.model(), naive.logits(&IDS[..CONTEXT]));
        assert_close(model.logits(&IDS[..CONTEXT], evaluated)?, want.concat(), 1e-12);
        let rows = want.into_iter().chain(naive.logits(&IDS[CONTEXT..8])).zip(&IDS[1..]);
        let loss = rows.map(|(row, &next)| row.iter().map(|logit| logit.exp()).sum::<f64>().ln() - row[next as usize]);
        let want = (loss.sum::<f64>() / 8.0).exp();
        assert!((model.perplexity(&IDS)? / want - 1.0).abs() < 1e-12);
    }
    Ok(())
}

#[test]
fn what_the_code_lacks_is_refused_by_name() {
    let refusals = [
        ("activation_function", Naive::gpt2(json!({"activation_function": "mish"}))),
        ("add_cross_attention", Naive::gpt2(json!({"add_cross_attention": true}))),
        ("rope_scaling", Naive::llama(json!({"rope_scaling": {"type": "yarn"}}))),
        ("partial_rotary_factor", Naive::llama(json!({"partial_rotary_factor": 0.5}))),
        ("num_key_value_heads", Naive::llama(json!({"num_key_value_heads": 3}))),
        ("model_type", Naive::llama(json!({"model_type": "gemma"}))),
    ];
    for (key, naive) in refusals {
        assert!(Config::new(&naive.json).unwrap_err().contains(key), "{key}");
    }
}

#[test]
fn the_same_code_gives_gradients_and_audits() -> Result<()> {
    let (mut model, path) = (Naive::llama(json!({})).model(), "layer0/attn/k");
    let (weight, direction) = (model.weights[path].variable(), Tensor::from(uniform([2 * HEAD, WIDTH], 99)));
    let mut loss_at = |weight: Expr| {
        model.weights.insert(path.to_owned(), weight);
        model.losses(&IDS[..CONTEXT], Ok).map(|losses| losses.sum(0))
    };
    let slope = (loss_at(&weight + &direction * 1e-6)? - loss_at(&weight - &direction * 1e-6)?) / 2e-6;
    assert_close((loss_at(weight.clone())?.gradient(&weight) * &direction).sum(..), values(slope), 1e-6);

    let recipe: Recipe = "layer1/mlp/*: factors = mxfp4".parse()?;
    let summary = prec!(recipe = (&recipe) => loss_at(weight))?.audit()?.by_region();
    let regions: Vec<&str> = summary.rows.iter().map(|row| row.region).collect();
    assert_eq!(regions, ["layer1/mlp/gate", "layer1/mlp/up", "layer1/mlp/down"]);
    Ok(())
}
