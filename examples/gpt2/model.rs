//! GPT-2. Each function takes one token's features on a positional axis, and is batched over the tokens' dim.

use std::collections::BTreeMap;

use dimprec::prelude::*;

/// Rounds values along a dim.
pub type Rounder = dyn Fn(Expr, &Dim) -> Expr;

/// A weight and a bias.
#[derive(Clone)]
pub struct Affine(pub Tensor, pub Tensor);

#[derive(Clone)]
pub struct Layer {
    pub norms: [Affine; 2],
    /// Queries, keys and values; the attention's output; and the two halves of the perceptron.
    pub linears: [Affine; 4],
}

#[derive(Clone)]
pub struct Gpt2 {
    pub tokens: Tensor,
    pub positions: Tensor,
    pub layers: Vec<Layer>,
    pub norm: Affine,
    pub heads: usize,
}

fn normalised(x: Expr, Affine(gain, bias): &Affine) -> Expr {
    expr!(|c| {
        let centred = x[c] - x[c].mean(c);
        (centred * (centred.square().mean(c) + 1e-5).rsqrt() * gain[c] + bias[c]).order(c)
    })
}

fn linear(x: Expr, Affine(weight, bias): &Affine, rounded: &Rounder) -> Expr {
    expr!(|i, o| ((rounded(x[i], &i) * weight[i, o]).sum(i) + bias[o]).order(o))
}

fn gelu(x: Expr) -> Expr {
    expr!(0.5 * x * (1 + (0.797_884_560_802_865_4 * (x + 0.044_715 * x.pow(3))).tanh()))
}

impl Gpt2 {
    /// Takes the tensors by the names that Hugging Face gives them.
    pub fn new(tensors: BTreeMap<String, Tensor>, layers: usize, heads: usize) -> Result<Self, String> {
        let get = |name: &str| {
            let tensor = tensors.get(name).or_else(|| tensors.get(&format!("transformer.{name}")));
            tensor.ok_or(format!("the weights lack {name}"))?.to(DType::F32).eval().map_err(|error| error.to_string())
        };
        let affine =
            |name: String| Ok::<_, String>(Affine(get(&format!("{name}.weight"))?, get(&format!("{name}.bias"))?));
        let layer = |number: usize| {
            let part = |name: &str| affine(format!("h.{number}.{name}"));
            let linears = [part("attn.c_attn")?, part("attn.c_proj")?, part("mlp.c_fc")?, part("mlp.c_proj")?];
            Ok(Layer { norms: [part("ln_1")?, part("ln_2")?], linears })
        };
        let layers = (0..layers).map(layer).collect::<Result<_, String>>()?;
        Ok(Self {
            tokens: get("wte.weight")?,
            positions: get("wpe.weight")?,
            layers,
            norm: affine("ln_f".into())?,
            heads,
        })
    }

    /// One layer on `[tokens, features]`. `rounded` is applied to the input of each linear map.
    pub fn layer(&self, x: &Tensor, Layer { norms, linears }: &Layer, rounded: &Rounder) -> Expr {
        let ([before_attention, before_perceptron], [project, mix, widen, narrow]) = (norms, linears);
        expr!(|s, t, part = 3, h = self.heads, f| {
            let projected = linear(normalised(x[s], before_attention), project, rounded)[(part, h, f)];
            let query = projected.index(part, 0);
            let (key, value) = (projected.index(part, 1).index(s, t), projected.index(part, 2).index(s, t));
            let scores = (query * key).sum(f) / size(f).sqrt();
            let weights = if t <= s { scores } else { f64::NEG_INFINITY }.softmax(t);
            let attended = x[s] + linear((weights * value).sum(t).order((h, f)), mix, rounded);
            let hidden = gelu(linear(normalised(attended, before_perceptron), widen, rounded));
            (attended + linear(hidden, narrow, rounded)).order(s)
        })
    }

    /// The features of each token after the first `depth` layers.
    pub fn features(&self, ids: &[i64], depth: usize, rounded: &Rounder) -> Result<Tensor> {
        let embedded = dims!(|s| (self.tokens[ids[s]] + self.positions[s + 0]).order(s))?;
        self.layers[..depth].iter().try_fold(embedded, |x, layer| self.layer(&x, layer, rounded).eval())
    }

    /// The logits of the token after each one.
    pub fn logits(&self, ids: &[i64], rounded: &Rounder) -> Result<Tensor> {
        let x = self.features(ids, self.layers.len(), rounded)?;
        dims!(|s, c, word| (normalised(x[s], &self.norm)[c] * self.tokens[word, c]).sum(c).order(s, word))
    }

    /// The perplexity of every token but the first. A long text is read in windows that share one token.
    pub fn perplexity(&self, ids: &[i64], rounded: &Rounder) -> Result<f64> {
        let (context, mut loss) = (self.positions.shape().first().map_or(1, |&len| len.max(1)), 0.0);
        for start in (0..ids.len().saturating_sub(1)).step_by(context) {
            let window = &ids[start..ids.len().min(start + context + 1)];
            let logits = self.logits(&window[..window.len() - 1], rounded)?;
            loss +=
                dims!(|s, word| (logits[s, word].logsumexp(word) - logits[s, window[1..][s]]).sum(s))?.item::<f64>()?;
        }
        Ok((loss / (ids.len() as f64 - 1.0)).exp())
    }
}
