# Time-varying confounding (Robins 1986). Sicker patients are treated more often, and treatment lowers later severity.
# So severity L is both a confounder of later treatment and a mediator of earlier treatment: to adjust for it is
# biased, and so is not to. Always treating, against never, changes the mean of Y at step k by
#     direct + effect * (1 - carry^k) / (1 - carry),
# which at step 3 is -1 - 1.75 = -2.75.
param effect = -1.0
param carry = 0.5
param direct = -1.0
latent U ~ Normal(0, 1)
L[0] ~ Normal(U, 1)
L[t] = carry * L[t-1] + effect * A[t-1] + 0.5 * U + Normal(0, 1)
A[t] ~ Bernoulli(logits=L[t])
Y[t] = L[t] + direct * A[t] + U + Normal(0, 1)
