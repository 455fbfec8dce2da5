//! What `config.json` says of a model. A key that changes the result is obeyed, or refused by name.

use std::f64::consts::TAU;

use serde_json::Value;

/// A value, or what is wrong with the model's files.
pub type Checked<T> = Result<T, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Gpt2,
    Llama,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    Gelu,
    TanhGelu,
    Relu,
    Silu,
}

#[derive(Clone, Debug)]
pub struct Config {
    pub family: Family,
    pub layers: usize,
    pub heads: usize,
    pub key_heads: usize,
    /// The most tokens that it reads at once, and how many of them each one sees.
    pub context: usize,
    pub window: usize,
    pub epsilon: f64,
    pub activation: Activation,
    /// What the scores of attention are multiplied by, and whether also by one over the layer's number from 1.
    pub score_scale: f64,
    pub scales_by_layer: bool,
    pub has_tied_head: bool,
    /// Whether the linear maps of attention, and those of the perceptron, have biases.
    pub has_biases: [bool; 2],
    /// The radians by which each pair of a head's features turns from one token to the next.
    pub frequencies: Vec<f64>,
}

/// Past these, a file is broken.
const MOST_COUNT: u64 = 1 << 24;
const MOST_HEAD_WIDTH: usize = 1 << 12;

/// The keys of a JSON object. A null is a key that is missing.
struct Keys<'a>(&'a Value);

impl Keys<'_> {
    fn get<T>(&self, key: &str, kind: &str, read: impl Fn(&Value) -> Option<T>, default: Option<T>) -> Checked<T> {
        match &self.0[key] {
            Value::Null => default.ok_or(format!("config.json lacks `{key}`")),
            value => read(value).ok_or(format!("config.json has `{key}`: {value}, but this program takes only {kind}")),
        }
    }

    fn count(&self, key: &str, default: Option<usize>) -> Checked<usize> {
        let read =
            |value: &Value| value.as_u64().filter(|count| (1..=MOST_COUNT).contains(count)).map(|count| count as usize);
        self.get(key, "a count from 1 to 2^24", read, default)
    }

    fn number(&self, key: &str, default: Option<f64>) -> Checked<f64> {
        self.get(key, "a number from 0", |value| value.as_f64().filter(|&number| number >= 0.0), default)
    }

    fn truth(&self, key: &str, default: bool) -> Checked<bool> {
        self.get(key, "true or false", Value::as_bool, Some(default))
    }

    fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)], default: Option<T>) -> Checked<T> {
        let names: Vec<&str> = choices.iter().map(|choice| choice.0).collect();
        let read = |value: &Value| choices.iter().find(|choice| *value == choice.0).map(|choice| choice.1);
        self.get(key, &names.join(", "), read, default)
    }

    fn activation(&self, key: &str, default: Activation) -> Checked<Activation> {
        use Activation::*;
        let tanh = ["gelu_new", "gelu_fast", "gelu_pytorch_tanh"].map(|name| (name, TanhGelu));
        self.choice(
            key,
            &[&tanh[..], &[("gelu", Gelu), ("relu", Relu), ("silu", Silu), ("swish", Silu)]].concat(),
            Some(default),
        )
    }

    /// Refuses a feature that the model's code lacks.
    fn only(&self, key: &str, usual: Value) -> Checked<()> {
        let is_usual = |value: &Value| *value == usual || (value.is_number() && value.as_f64() == usual.as_f64());
        self.get(key, &usual.to_string(), |value| is_usual(value).then_some(()), Some(()))
    }
}

impl Config {
    pub fn new(json: &Value) -> Checked<Self> {
        let keys = Keys(json);
        keys.only("quantization_config", Value::Null)?;
        keys.only("auto_map", Value::Null)?;
        keys.only("add_cross_attention", false.into())?;
        keys.only("pruned_heads", serde_json::json!({}))?;
        keys.only("is_causal", true.into())?;
        let families = [("gpt2", Family::Gpt2), ("llama", Family::Llama), ("mistral", Family::Llama)];
        match keys.choice("model_type", &families, json.get("n_layer").map(|_| Family::Gpt2))? {
            Family::Gpt2 => Self::gpt2(&keys),
            Family::Llama => Self::llama(&keys),
        }
    }

    fn gpt2(keys: &Keys) -> Checked<Self> {
        let (heads, context) = (keys.count("n_head", None)?, keys.count("n_positions", Some(1024))?);
        let head_width = keys.count("n_embd", Some(768))? as f64 / heads as f64;
        Ok(Self {
            family: Family::Gpt2,
            layers: keys.count("n_layer", None)?,
            heads,
            key_heads: heads,
            context,
            window: context,
            epsilon: keys.number("layer_norm_epsilon", Some(1e-5))?,
            activation: keys.activation("activation_function", Activation::TanhGelu)?,
            score_scale: if keys.truth("scale_attn_weights", true)? { head_width.powf(-0.5) } else { 1.0 },
            scales_by_layer: keys.truth("scale_attn_by_inverse_layer_idx", false)?,
            has_tied_head: keys.truth("tie_word_embeddings", true)?,
            has_biases: [true; 2],
            frequencies: Vec::new(),
        })
    }

    fn llama(keys: &Keys) -> Checked<Self> {
        keys.only("rope_interleaved", false.into())?;
        keys.only("layer_types", Value::Null)?;
        let (heads, context) =
            (keys.count("num_attention_heads", None)?, keys.count("max_position_embeddings", Some(2048))?);
        let (key_heads, width) = (keys.count("num_key_value_heads", Some(heads))?, keys.count("hidden_size", None)?);
        let head_width = keys.count("head_dim", Some(width / heads))?;
        if heads % key_heads != 0 {
            return Err(format!(
                "config.json has `num_key_value_heads`: {key_heads}, which does not divide {heads} heads"
            ));
        } else if head_width % 2 != 0 || !(2..=MOST_HEAD_WIDTH).contains(&head_width) {
            return Err(format!(
                "config.json gives `head_dim` as {head_width}, but it must be even, from 2 to {MOST_HEAD_WIDTH}"
            ));
        }
        // Only Mistral has a window, and it has one unless the key is null.
        let has_window = keys.0["model_type"] == "mistral" && keys.0.get("sliding_window") != Some(&Value::Null);
        Ok(Self {
            family: Family::Llama,
            layers: keys.count("num_hidden_layers", None)?,
            heads,
            key_heads,
            context,
            window: if has_window { keys.count("sliding_window", Some(4096))? } else { context },
            epsilon: keys.number("rms_norm_eps", Some(1e-6))?,
            activation: keys.activation("hidden_act", Activation::Silu)?,
            score_scale: (head_width as f64).powf(-0.5),
            scales_by_layer: false,
            has_tied_head: keys.truth("tie_word_embeddings", false)?,
            has_biases: [keys.truth("attention_bias", false)?, keys.truth("mlp_bias", false)?],
            frequencies: frequencies(keys, head_width)?,
        })
    }
}

#[derive(Clone, Copy)]
enum Stretch {
    None,
    Linear,
    Llama3,
}

fn frequencies(keys: &Keys, head_width: usize) -> Checked<Vec<f64>> {
    let name = if keys.0["rope_scaling"].is_null() { "rope_parameters" } else { "rope_scaling" };
    let rope = Keys(&keys.0[name]);
    let within = |cause: String| format!("{cause}, in `{name}`");
    keys.get(name, "an object", |value| value.is_object().then_some(()), Some(()))?;
    keys.only("partial_rotary_factor", 1.into())?;
    rope.only("partial_rotary_factor", 1.into()).map_err(within)?;
    let base = rope.number("rope_theta", Some(keys.number("rope_theta", Some(1e4))?))?;
    let kinds = [("default", Stretch::None), ("linear", Stretch::Linear), ("llama3", Stretch::Llama3)];
    let kind = if rope.0["rope_type"].is_null() { "type" } else { "rope_type" };
    let stretch = rope.choice(kind, &kinds, Some(Stretch::None)).map_err(within)?;
    let number = |key: &str| rope.number(key, None).map_err(within);
    let frequency = |pair: usize| {
        let own = base.powf(-2.0 * pair as f64 / head_width as f64);
        Ok(match stretch {
            Stretch::None => own,
            Stretch::Linear => own / number("factor")?,
            // Slow turns are stretched, quick ones stay, and those between are blended.
            Stretch::Llama3 => {
                let (low, high) = (number("low_freq_factor")?, number("high_freq_factor")?);
                let turns = number("original_max_position_embeddings")? * own / TAU;
                let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
                own * (kept + (1.0 - kept) / number("factor")?)
            }
        })
    };
    (0..head_width / 2).map(frequency).collect()
}
