# A hidden genotype confounds smoking and cancer, so no adjustment set exists. The effect passes through tar alone,
# which identifies it by the front door. The numbers are made up.
#   P(cancer=1 | do(smoking=1)) - P(cancer=1 | do(smoking=0)) = 0.8 * 0.3 = 0.24
latent genotype ~ Bernoulli(0.3)
smoking ~ Bernoulli(0.8 if genotype else 0.2)
tar ~ Bernoulli(0.9 if smoking else 0.1)
cancer ~ Bernoulli(0.05 + 0.3 * tar + 0.4 * genotype)
