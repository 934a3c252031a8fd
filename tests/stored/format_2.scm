# scm format 2
param w = [1.0, 2.0]
latent `V.noise0_0` ~ Normal(0, 1)
V[0] = `V.noise0_0`
V[1] = 0.5 * `V.noise0_0` + 0.8660254037844386 * Normal(0, 1)
L[0] = V[0] * w[0] + V[1] * w[1]
L[t] = 0.5 * L[t-1] + t + Normal(0, 1)
missing L[t] ~ Bernoulli(0.2)
select S ~ Bernoulli(logits=V[0])
L[2] = (0.5 * L[t-1] + t + Normal(0, 1)) + Uniform(0, 1, noise="do1.0")
