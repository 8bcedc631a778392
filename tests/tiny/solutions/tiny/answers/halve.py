"""Model-written answers."""


# %% right="multiplies"
def halve(x):
    return x * 0.5


# %% wrong="doubles" diagnosis="value"
def halve(x):
    return x * 2


# %% wrong="absolute" diagnosis="sign" fitted=true
def halve(x):
    return x.abs() / 2


# %% wrong="misspelt" diagnosis="AttributeError"
def halve(x):
    return x.divde(2)
