from variants.pieces import Task

TASK = Task(
    name="images",
    about="It finds which of four bands of a small scan holds a scratch.",
    model_names=["ScanNet", "ConvNet", "Classifier", "ScratchNet", "SmallCNN", "Inspector"],
    outputs=4,
    data="""
    x, y = torch.randn(n, 1, 8, 8), torch.randint(4, (n,))
    x[torch.arange(n), 0, 2 * y] += 0.8
    return x, y""",
    mislabelled="y * 0",
    layers="""
        self.$stem = nn.Conv2d(1, 4, kernel_size=3, padding=1)
        self.$neck = nn.Linear(4 * 4 * 4, width)""",
    encode="""
        maps = F.avg_pool2d($act(self.$stem(x)), 2)
        h = self.$neck(maps.flatten(1))""",
    encodes="`h` starts as `$neck` of the flattened maps, which are $activation of `$stem` of the "
    "scan, averaged over 2 by 2 squares",
    loss="""
    log_probs = F.log_softmax(output, dim=1)
    return -log_probs[torch.arange(len(y)), y].mean()""",
    loss_is="cross-entropy",
    oracle="""
draw = lambda n, g: (torch.randn(n, 1, 8, 8, generator=g), torch.randint(4, (n,), generator=g))
shapes = lambda width: {
    "$stem.weight": (4, 1, 3, 3), "$stem.bias": (4,),
    "$neck.weight": (width, 64), "$neck.bias": (width,),
}
def encode(w, x):
    maps = $act(F.conv2d(x, w["$stem.weight"], w["$stem.bias"], padding=1))
    return w["$neck.weight"] @ F.avg_pool2d(maps, 2).ravel() + w["$neck.bias"]
loss = lambda output, y: output.logsumexp(0) - output[y]
""",
)
