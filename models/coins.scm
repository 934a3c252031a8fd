# A bell E rings if either fair coin shows heads. The witness W reports a ring whenever there is one, and half the time
# when there is none. A report about a collider makes its causes dependent:
#   P(X=1 | W=1) = 4/7    P(X=1 | W=1, Y=1) = 1/2    P(X=1 | W=1, Y=0) = 2/3
X ~ Bernoulli(0.5)
Y ~ Bernoulli(0.5)
E = X or Y
W ~ Bernoulli(1 if E else 0.5)
