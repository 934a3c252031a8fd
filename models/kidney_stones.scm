# Simpson's paradox, with the counts of Charig et al., BMJ 1986. Open surgery does better on small stones and on large
# ones, but looks worse overall, because it was given most of the large ones.
#   Recovery as seen:  open 0.78,      puncture 0.8257
#   Recovery if done:  open 0.8325462, puncture 0.778875
size ~ Categorical({"small": 357 / 700, "large": 343 / 700})
treatment ~ Categorical({
    "small": {"open": 87 / 357, "puncture": 270 / 357},
    "large": {"open": 263 / 343, "puncture": 80 / 343},
}[size])
recovered ~ Bernoulli({
    ("small", "open"): 81 / 87,
    ("small", "puncture"): 234 / 270,
    ("large", "open"): 192 / 263,
    ("large", "puncture"): 55 / 80,
}[size, treatment])
