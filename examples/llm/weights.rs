//! A checkpoint's tensors, under the paths of the regions that use them.

use std::collections::BTreeMap;

use dimprec::prelude::*;

use super::config::{Checked, Config, Family};

/// The weight of a linear map is `[outputs, inputs]`. A bias has its weight's path and `.bias`.
pub type Weights = BTreeMap<String, Expr>;

/// Each part of a layer: its path, and its name in GPT-2 and in Llama.
const PARTS: [(&str, Option<&str>, &str); 9] = [
    ("attn/norm", Some("ln_1"), "input_layernorm"),
    ("attn/q", Some("attn.c_attn"), "self_attn.q_proj"),
    ("attn/k", Some("attn.c_attn"), "self_attn.k_proj"),
    ("attn/v", Some("attn.c_attn"), "self_attn.v_proj"),
    ("attn/out", Some("attn.c_proj"), "self_attn.o_proj"),
    ("mlp/norm", Some("ln_2"), "post_attention_layernorm"),
    ("mlp/gate", None, "mlp.gate_proj"),
    ("mlp/up", Some("mlp.c_fc"), "mlp.up_proj"),
    ("mlp/down", Some("mlp.c_proj"), "mlp.down_proj"),
];

/// `read` gives a tensor by the name that Hugging Face gives it, or `None` if there is no such name.
pub fn load(config: &Config, dtype: DType, mut read: impl FnMut(&str) -> Option<Result<Tensor>>) -> Checked<Weights> {
    let is_gpt2 = config.family == Family::Gpt2;
    let mut get = |name: &str| {
        let found = ["", "model.", "transformer."].into_iter().find_map(|prefix| read(&format!("{prefix}{name}")));
        let tensor = found.ok_or(format!("the weights lack {name}"))?.and_then(|tensor| tensor.to(dtype).eval());
        tensor.map(|tensor| tensor.expr()).map_err(|error| error.to_string())
    };
    let mut weights = Weights::new();
    for layer in 0..config.layers {
        for (part, in_gpt2, in_llama) in PARTS {
            let (path, is_norm) = (format!("layer{layer}/{part}"), part.ends_with("norm"));
            let name = match (is_gpt2, in_gpt2) {
                (true, Some(name)) => format!("h.{layer}.{name}"),
                (true, None) => continue,
                (false, _) => format!("layers.{layer}.{in_llama}"),
            };
            // GPT-2 keeps its maps transposed, and its queries, keys and values side by side.
            let third = ["attn/q", "attn/k", "attn/v"].iter().position(|own| is_gpt2 && *own == part);
            let own =
                |all: Expr| third.map_or(all.clone(), |third| expr!(|k = 3, o| all[(k, o)].index(k, third).order(o)));
            let weight = get(&format!("{name}.weight"))?;
            weights.insert(path.clone(), own(if is_gpt2 && !is_norm { weight.transpose(0, 1) } else { weight }));
            if is_gpt2 || (!is_norm && config.has_biases[usize::from(part.starts_with("mlp"))]) {
                weights.insert(format!("{path}.bias"), own(get(&format!("{name}.bias"))?));
            }
        }
    }
    let others: &[(&str, &str)] = match config.family {
        Family::Gpt2 => {
            &[("tokens", "wte.weight"), ("places", "wpe.weight"), ("norm", "ln_f.weight"), ("norm.bias", "ln_f.bias")]
        }
        Family::Llama => &[("tokens", "embed_tokens.weight"), ("norm", "norm.weight")],
    };
    let head = (!config.has_tied_head).then_some(&("head", "lm_head.weight"));
    for (path, name) in others.iter().chain(head) {
        weights.insert((*path).to_owned(), get(name)?);
    }
    Ok(weights)
}

/// For `tokens` places: the cosines `[place, pair]`, and the sines `[place, half, pair]` with the sign of each half.
pub fn turns(config: &Config, tokens: usize, dtype: DType) -> Result<(Tensor, Tensor)> {
    prec!(chop = off => dims!(|s = tokens, half = 2, pair| {
        let angle = s * config.frequencies[pair];
        (angle.cos().to(dtype).order(s, pair), (angle.sin() * (2 * half - 1)).to(dtype).order(s, half, pair))
    }))
}
