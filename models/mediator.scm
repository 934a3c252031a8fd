# X acts on Y directly and through M. The total effect is 1 + 2 * 1.5 = 4; holding M fixed leaves the direct effect, 1.
# Adjusting for M would hide the rest, so the right adjustment set is the empty one.
param direct = 1.0
X ~ Bernoulli(0.5)
M = 2 * X + Normal(0, 1)
Y = direct * X + 1.5 * M + Normal(0, 1)
