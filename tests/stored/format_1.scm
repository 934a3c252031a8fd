# scm format 1
param `a b` = 1e-07
size ~ Categorical({"small": 0.5, "large": 0.5})
latent `it's "odd" \` \\` ~ TruncatedNormal(0, 1, high=2)
`if` ~ Categorical({"=1+1": 0.25, "说\"\n": 0.75})
states grade = ["low", "mid", "high"]
grade = Categorical({"low": 0.5, "mid": 0, "high": 0.5}) if size == "small" else "mid"
dose ~ Categorical(logits={"4": 0, "8": `a b`})
states level = ["1", "2"]
level = DiscreteUniform(1, 2)
states copy = ["small", "large"]
copy = size
K = Binomial(3, logits=dose - 6) if Bernoulli(0.5, noise="do1.0") else 1
T = [-1.5, Normal(0, 1), `a b`, 2][(K + 1) - 1] - (1 - K) - -K * 2 + (K * K) * K + (0 < Normal(0, 1) and Normal(0, 1, noise="1") < 1)
W ~ HalfCauchy(scale=1 + K)
