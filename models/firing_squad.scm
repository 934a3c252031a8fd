# Pearl's firing squad. On the court's order the captain signals, both riflemen shoot, and the prisoner dies.
# Rifleman A may also shoot out of nerves. Seeing A shoot says that B probably did; making A shoot says nothing of B:
#   P(B=1 | A=1) = 0.6 / 0.64 = 0.9375    P(B=1 | do(A=1)) = 0.6    P(death=1 | do(A=0)) = 0.6
order ~ Bernoulli(0.6)
latent nervous ~ Bernoulli(0.1)
captain = order
A = captain or nervous
B = captain
death = A or B
