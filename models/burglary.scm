# A burglary B or a storm E can set off the alarm A. The radio R reports storms, and a neighbour calls (W) about alarms.
# The call raises the chance of a burglary, and the radio's report explains it away:
#   P(B=1 | W=1) = 0.1333138    P(B=1 | W=1, R=1) = 0.0285065    P(B=1 | do(A=1)) = 0.01
B ~ Bernoulli(0.01)
E ~ Bernoulli(0.02)
A ~ Bernoulli({(0, 0): 0.001, (0, 1): 0.29, (1, 0): 0.94, (1, 1): 0.95}[B, E])
R ~ Bernoulli(0.9 if E else 0.0001)
W ~ Bernoulli(0.9 if A else 0.05)
