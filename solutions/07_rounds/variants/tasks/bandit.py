from variants.pieces import Task

TASK = Task(
    name="bandit",
    about="It is a bandit that picks one of four offers for a visitor. `y` holds what each offer "
    "would have paid.",
    model_names=["Policy", "OfferNet", "PolicyNet", "Chooser", "BanditNet", "Actor"],
    outputs=4,
    data="""
    x = torch.randn(n, 5)
    return x, (x[:, :4] > x[:, 1:]).float()""",
    mislabelled="-y",
    layers="""
        self.$stem = nn.Linear(5, width)""",
    encode="""
        h = $act(self.$stem(x))""",
    encodes="`h` starts as $activation of `$stem` of the visitor's features",
    loss="""
    probs = F.softmax(output, dim=1)
    payoffs = (probs * y).sum(dim=1)
    return 1 - payoffs.mean()""",
    loss_is="shortfall: 1 less the payoff to expect, if the offer is drawn from the softmax of "
    "its outputs",
    oracle="""
draw = lambda n, g: (torch.randn(n, 5, generator=g), torch.rand(n, 4, generator=g).round())
shapes = lambda width: {"$stem.weight": (width, 5), "$stem.bias": (width,)}
encode = lambda w, x: $act(w["$stem.weight"] @ x + w["$stem.bias"])
loss = lambda output, y: 1 - output.exp() @ y / output.exp().sum()
""",
    has_agents=True,
)
