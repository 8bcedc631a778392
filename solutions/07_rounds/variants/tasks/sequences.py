from variants.pieces import Task

TASK = Task(
    name="sequences",
    about="It reads the nine words of a support ticket, and picks one of three teams for it.",
    model_names=["TicketNet", "Router", "TextModel", "BagOfWords", "Tagger", "Sorter"],
    outputs=3,
    data="""
    x = torch.randint(12, (n, 9))
    votes = F.one_hot(x % 3, 3).sum(dim=1)
    return x, votes.argmax(dim=1)""",
    mislabelled="y * 0",
    layers="""
        self.$stem = nn.Embedding(12, width)""",
    encode="""
        words = self.$stem(x)
        h = words.mean(dim=1)""",
    encodes="`h` starts as the mean of the vectors that `$stem` gives the ticket's words",
    loss="""
    log_probs = F.log_softmax(output, dim=1)
    return -log_probs.gather(1, y.unsqueeze(1)).mean()""",
    loss_is="cross-entropy",
    oracle="""
draw = lambda n, g: (torch.randint(12, (n, 9), generator=g), torch.randint(3, (n,), generator=g))
shapes = lambda width: {"$stem.weight": (12, width)}
encode = lambda w, x: w["$stem.weight"][x].sum(0) / len(x)
loss = lambda output, y: output.logsumexp(0) - output[y]
""",
)
