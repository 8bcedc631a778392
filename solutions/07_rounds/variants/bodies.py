"""The architectures: what lies between a task's first layers and the head."""

from variants.pieces import Body

BODIES = (
    Body(
        """
        for layer in self.$hidden:
            h = h + $act(layer(h))
        return self.$head(h)""",
        "Each layer of `$hidden` adds $activation of its output to `h`, and `$head` takes the "
        "result.",
        "h + $act(z(h))",
    ),
    Body(
        """
        for layer in self.$hidden:
            h = h + self.$gain * $act(layer(h))
        return self.$head(h)""",
        "Each layer of `$hidden` adds $activation of its output to `h`, times the learnt vector "
        "`$gain`. `$head` takes the result.",
        'h + w["$gain"] * $act(z(h))',
        layers="""
        self.$gain = nn.Parameter(torch.rand(width))""",
        vectors=("$gain",),
    ),
    Body(
        """
        for layer in self.$hidden:
            h = h + $act(layer(h))
        return self.$head(h * self.$taper)""",
        "Each layer of `$hidden` adds $activation of its output to `h`. `$head` takes the result, "
        "times fixed factors that fall evenly from 1 to 0.5.",
        "h + $act(z(h))",
        layers="""
        self.register_buffer("$taper", torch.linspace(1, 0.5, width))""",
        ends_with="h * torch.linspace(1, 0.5, len(h))",
    ),
    Body(
        """
        total = torch.zeros_like(h)
        for layer in self.$hidden:
            h = $act(layer(h))
            total = total + h
        return self.$head(total)""",
        "Each layer of `$hidden` replaces `h` with $activation of its output, and `$head` takes "
        "the sum of those results.",
        "$act(z(h))",
        ends_with="sum(all_h)",
    ),
    Body(
        """
        for layer in self.$hidden:
            centred = h - h.mean(dim=1, keepdim=True)
            h = h + $act(layer(centred))
        return self.$head(h)""",
        "Each layer of `$hidden` is given `h` less the mean of its entries, and adds $activation "
        "of its output to `h`. `$head` takes the result.",
        "h + $act(z(h - h.sum() / len(h)))",
    ),
    Body(
        """
        for layer in self.$hidden:
            attention = F.softmax(layer(h), dim=1)
            h = h + attention * h
        return self.$head(h)""",
        "Each layer of `$hidden` adds to `h` the product of `h` and the softmax of its output. "
        "`$head` takes the result.",
        "h + h * z(h).exp() / z(h).exp().sum()",
    ),
    Body(
        """
        for layer in self.$hidden:
            h = h + F.normalize($act(layer(h)), dim=1)
        return self.$head(h)""",
        "For each layer of `$hidden`, $activation of its output is scaled to length 1, and then "
        "added to `h`. `$head` takes the result.",
        "h + $act(z(h)) / $act(z(h)).norm()",
    ),
)
