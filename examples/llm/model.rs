//! GPT-2 and Llama. The code names its regions, and says nothing else of precision.
//!
//! Features are `[tokens, features]`. All is an expression, so it can be evaluated, differentiated or audited.

use dimprec::prelude::*;

use super::config::{Activation, Config, Family};
use super::weights::{Weights, turns};

#[derive(Clone)]
pub struct Model {
    pub config: Config,
    pub weights: Weights,
}

/// The cosines and sines of [`turns`].
pub type Turns = (Tensor, Tensor);

impl Model {
    fn with_bias(&self, path: &str, x: Expr) -> Expr {
        self.weights.get(&format!("{path}.bias")).map_or(x.clone(), |bias| x + bias)
    }

    fn normalised(&self, path: &str, x: &Expr) -> Expr {
        let x = if self.config.family == Family::Gpt2 {
            expr!(|s, c| (x[s, c] - x[s, c].mean(c)).order(s, c))
        } else {
            x.clone()
        };
        let (gain, epsilon) = (&self.weights[path], self.config.epsilon);
        self.with_bias(
            path,
            expr!(|s, c| (x[s, c] * ((x[s, c] * x[s, c]).mean(c) + epsilon).rsqrt() * gain[c]).order(s, c)),
        )
    }

    /// The map `name` of the block at `path`.
    fn linear(&self, path: &str, name: &str, x: &Expr) -> Expr {
        let path = format!("{path}/{name}");
        let weight = &self.weights[&path];
        prec!(name = name => self.with_bias(&path, expr!(|s, i, o| (x[s, i] * weight[o, i]).sum(i).order(s, o))))
    }

    fn activated(&self, x: &Expr) -> Expr {
        match self.config.activation {
            Activation::Gelu => expr!(0.5 * x * (1 + (x * std::f64::consts::FRAC_1_SQRT_2).erf())),
            Activation::TanhGelu => {
                expr!(0.5 * x * (1 + (0.797_884_560_802_865_4 * (x + 0.044_715 * x.pow(3))).tanh()))
            }
            Activation::Relu => x.relu(),
            Activation::Silu => x * x.sigmoid(),
        }
    }

    fn turned(&self, x: Expr, (cos, sin): &Turns) -> Expr {
        if self.config.family == Family::Gpt2 {
            return x;
        }
        expr!(|s, h, half = 2, pair = self.config.frequencies.len()| {
            let x = x[s, (h, half, pair)];
            (x * cos[s, pair] + x.flip(half) * sin[s, half, pair]).order(s, (h, half, pair))
        })
    }

    fn attention(&self, layer: usize, x: &Expr, turns: &Turns) -> Expr {
        let (Config { heads, key_heads, window, .. }, path) = (self.config.clone(), &format!("layer{layer}/attn"));
        let scale = self.config.score_scale / if self.config.scales_by_layer { layer as f64 + 1.0 } else { 1.0 };
        let x = self.normalised(&format!("{path}/norm"), x);
        let [q, k, v] = prec!(name = "attn" => ["q", "k", "v"].map(|name| self.linear(path, name, &x)));
        let (q, k) = (self.turned(q, turns), self.turned(k, turns));
        let mixed = prec!(name = "attend" => expr!(|s, t, g = key_heads, r = heads / key_heads, f| {
            let scores = (q[s, (g, r, f)] * k[t, (g, f)]).sum(f) * scale;
            let weights = if t <= s && s < t + window { scores } else { f64::NEG_INFINITY }.softmax(t);
            (weights * v[t, (g, f)]).sum(t).order(s, (g, r, f))
        }));
        prec!(name = "attn" => self.linear(path, "out", &mixed))
    }

    fn perceptron(&self, layer: usize, x: &Expr) -> Expr {
        let path = &format!("layer{layer}/mlp");
        let x = self.normalised(&format!("{path}/norm"), x);
        prec!(name = "mlp" => {
            let hidden = match self.config.family {
                Family::Gpt2 => self.activated(&self.linear(path, "up", &x)),
                Family::Llama => self.activated(&self.linear(path, "gate", &x)) * self.linear(path, "up", &x),
            };
            self.linear(path, "down", &hidden)
        })
    }

    pub fn layer(&self, layer: usize, x: &Expr, turns: &Turns) -> Expr {
        prec!(name = format!("layer{layer}") => {
            let x = x + self.attention(layer, x, turns);
            &x + self.perceptron(layer, &x)
        })
    }

    /// The features after the first `depth` layers. `between` gets those of each, and may evaluate them.
    pub fn features(&self, ids: &[i64], depth: usize, between: impl Fn(Expr) -> Result<Expr>) -> Result<(Expr, Turns)> {
        let tokens = &self.weights["tokens"];
        let (mut x, turns) = (expr!(|s| tokens[ids[s]].order(s)), turns(&self.config, ids.len(), tokens.dtype()?)?);
        if let Some(places) = self.weights.get("places") {
            x = x + places.at(..ids.len());
        }
        for layer in 0..depth {
            x = self.layer(layer, &between(x)?, &turns);
        }
        Ok((between(x)?, turns))
    }

    /// The logits of the token after each one.
    pub fn logits(&self, ids: &[i64], between: impl Fn(Expr) -> Result<Expr>) -> Result<Expr> {
        let x = self.normalised("norm", &self.features(ids, self.config.layers, between)?.0);
        let words = self.weights.get("head").unwrap_or(&self.weights["tokens"]);
        Ok(prec!(name = "head" => expr!(|s, c, word| (x[s, c] * words[word, c]).sum(c).order(s, word))))
    }

    /// The negative log-likelihood of each token but the first.
    pub fn losses(&self, ids: &[i64], between: impl Fn(Expr) -> Result<Expr>) -> Result<Expr> {
        let (logits, next) = (self.logits(&ids[..ids.len() - 1], between)?, &ids[1..]);
        Ok(expr!(|s, word| (logits[s, word].logsumexp(word) - logits[s, next[s]]).order(s)))
    }

    /// The perplexity of every token but the first. A long text is read in windows that share one token.
    pub fn perplexity(&self, ids: &[i64]) -> Result<f64> {
        let (context, mut loss) = (self.config.context, 0.0);
        for start in (0..ids.len().saturating_sub(1)).step_by(context) {
            let losses = self.losses(&ids[start..ids.len().min(start + context + 1)], evaluated)?;
            loss += losses.eval()?.to_vec::<f64>()?.iter().sum::<f64>();
        }
        Ok((loss / (ids.len() as f64 - 1.0)).exp())
    }
}

/// With this between them, all the layers share one plan.
pub fn evaluated(x: Expr) -> Result<Expr> {
    Ok(x.eval()?.expr())
}
