# A hidden U confounds X and Y. The randomised Z moves Y only through X, so the Wald ratio is the effect:
#   (E[Y | Z=1] - E[Y | Z=0]) / (E[X | Z=1] - E[X | Z=0]) = 2
param effect = 2.0
latent U ~ Normal(0, 1)
Z ~ Bernoulli(0.5)
X ~ Bernoulli(logits=2 * Z + U - 1)
Y = effect * X + 1.5 * U + Normal(0, 1)
