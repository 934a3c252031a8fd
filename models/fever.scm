# An infection B causes a fever A unless a cold compress C holds it down.
# No fever is good news when it is seen, and no news when it is brought about:
#   P(B=0 | A=0) = 45/46    P(B=0 | do(A=0)) = P(B=0 | do(C=1)) = 0.9
B ~ Bernoulli(0.1)
C ~ Bernoulli(0.2)
A = min(B, 1 - C)
