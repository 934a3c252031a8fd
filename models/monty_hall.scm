# You pick one of three doors. The host opens another that hides no car, at random where there is a choice.
#   P(switching_wins=1) = 2/3    P(car=2 | pick=1, host=3) = 2/3    P(car=2 | pick=1, do(host=3)) = 1/3
pick ~ DiscreteUniform(1, 3)
car ~ DiscreteUniform(1, 3)
host = (pick + Bernoulli(0.5)) % 3 + 1 if pick == car else 6 - pick - car
switching_wins = car == 6 - pick - host
