# X <- U -> Z <- V -> Y. Z comes before the treatment and is associated with both X and Y, but it is a collider:
# adjusting for it opens a path that was closed. Unadjusted, E[Y | X=1] - E[Y | X=0] is the effect.
param effect = 1.0
latent U ~ Normal(0, 1)
latent V ~ Normal(0, 1)
Z = U + V + Normal(0, 0.5)
X ~ Bernoulli(logits=2 * U)
Y = effect * X + 2 * V + Normal(0, 1)
