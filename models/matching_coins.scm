# C says whether two fair coins match. Every pair is independent, although A and B cause C:
# the distribution is not stable (faithful). P(C=1 | A=1) = P(C=1) = 1/2, but P(C=1 | A=1, B=1) = 1.
A ~ Bernoulli(0.5)
B ~ Bernoulli(0.5)
C = A == B
