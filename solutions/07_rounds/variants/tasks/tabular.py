from variants.pieces import Task

TASK = Task(
    name="tabular",
    about="It predicts a pump's wear from six sensor readings.",
    model_names=["WearModel", "Regressor", "SensorNet", "PumpNet", "WearMLP", "Estimator"],
    outputs=1,
    data="""
    x = torch.randn(n, 6)
    return x, x[:, 0] - x[:, 1] + 0.5 * x[:, 2] * x[:, 3]""",
    mislabelled="y + 3",
    layers="""
        self.$stem = nn.Linear(6, width)""",
    encode="""
        h = $act(self.$stem(x))""",
    encodes="`h` starts as $activation of `$stem` of the readings",
    loss="""
    errors = output.squeeze(1) - y
    return errors.pow(2).mean()""",
    loss_is="squared error",
    oracle="""
draw = lambda n, g: (torch.randn(n, 6, generator=g), torch.randn(n, generator=g))
shapes = lambda width: {"$stem.weight": (width, 6), "$stem.bias": (width,)}
encode = lambda w, x: $act(w["$stem.weight"] @ x + w["$stem.bias"])
loss = lambda output, y: (output[0] - y) ** 2
""",
)
