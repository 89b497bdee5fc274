"""Expressions, and what PyTorch makes of them. `store_torch_results.py` keeps the results in a file.

Each function gets `torch` and its `nn.functional` as `F`, if it asks for them.
"""


def pulled_back(torch, y, x):
    """The gradient of `y` for `x`, along `y` itself."""
    return torch.autograd.grad(y, x, y.detach())[0]


def trained_norm(F, x, mean, var, weight, bias):
    mean, var = mean.detach().clone(), var.detach().clone()
    return F.batch_norm(x, mean, var, weight, bias, training=True, momentum=0.2), mean, var


def optimised(optimiser, p, gradients, **settings):
    p = p.detach().clone().requires_grad_()
    stepper = optimiser([p], **settings)
    for p.grad in gradients:
        stepper.step()
    return p


def two_steps(name, settings):
    return (
        f"(lambda x, state: {name}(x, pos, state, {settings})[0])(*{name}(a, b, {name}_init(a), {settings}))"
    )


CASES = {
    "conv1d(line, k1), conv1d(line[0], k1, u, 2, 3, 2)": lambda F, line, k1, u: (
        F.conv1d(line, k1),
        F.conv1d(line[0], k1, u, 2, 3, 2),
    ),
    "conv2d(img, k2, u, stride=(2, 3), padding=(1, 2))": lambda F, img, k2, u: F.conv2d(
        img, k2, u, (2, 3), (1, 2)
    ),
    "conv2d(img[0], k2, padding='same', dilation=(2, 1))": lambda F, img, k2: F.conv2d(
        img[0], k2, None, 1, "same", (2, 1)
    ),
    "conv2d(img, k2g, stride=2, groups=2), "
    "conv2d(img[:1], k2d, padding=1, groups=4)": lambda F, img, k2g, k2d: (
        F.conv2d(img, k2g, stride=2, groups=2),
        F.conv2d(img[:1], k2d, padding=1, groups=4),
    ),
    "conv3d(vol, k3, u, stride=(1, 2, 2), padding=1, dilation=(2, 1, 1))": lambda F, vol, k3, u: F.conv3d(
        vol, k3, u, (1, 2, 2), 1, (2, 1, 1)
    ),
    "conv_transpose1d(line, t1, u, 2, 1)": lambda F, line, t1, u: F.conv_transpose1d(line, t1, u, 2, 1),
    "conv_transpose2d(img[0], t2, u, stride=2, padding=(2, 1), "
    "output_padding=(1, 0))": lambda F, img, t2, u: F.conv_transpose2d(img[0], t2, u, 2, (2, 1), (1, 0)),
    "conv_transpose2d(img[:1], t2, groups=2, dilation=2)": lambda F, img, t2: F.conv_transpose2d(
        img[:1], t2, groups=2, dilation=2
    ),
    "conv_transpose3d(vol, t3, stride=(2, 1, 1), padding=1)": lambda F, vol, t3: F.conv_transpose3d(
        vol, t3, None, (2, 1, 1), 1
    ),
    "max_pool1d(line, 3), avg_pool1d(line, 3, 2, 1)": lambda F, line: (
        F.max_pool1d(line, 3),
        F.avg_pool1d(line, 3, 2, 1),
    ),
    "max_pool2d(img, 2), max_pool2d(img[0], (3, 2), stride=(2, 3), padding=1)": lambda F, img: (
        F.max_pool2d(img, 2),
        F.max_pool2d(img[0], (3, 2), (2, 3), 1),
    ),
    "avg_pool2d(img, 2), avg_pool2d(img, 3, stride=2, padding=1)": lambda F, img: (
        F.avg_pool2d(img, 2),
        F.avg_pool2d(img, 3, 2, 1),
    ),
    "max_pool3d(vol, 3, 2, 1), avg_pool3d(vol, (2, 3, 2))": lambda F, vol: (
        F.max_pool3d(vol, 3, 2, 1),
        F.avg_pool3d(vol, (2, 3, 2)),
    ),
    "max_pool1d_grad(ties, max_pool1d(ties, 3, 1), 3, 1)": lambda torch, F, ties: pulled_back(
        torch, F.max_pool1d(ties, 3, 1), ties
    ),
    "max_pool2d_grad(img, max_pool2d(img, 2, padding=1), 2, padding=1)": lambda torch, F, img: pulled_back(
        torch, F.max_pool2d(img, 2, padding=1), img
    ),
    "max_pool2d_grad(floor(img), max_pool2d(floor(img), 3, 2), 3, 2)": lambda torch, F, img: pulled_back(
        torch, F.max_pool2d(x := img.floor(), 3, 2), x
    ),
    "max_pool3d_grad(vol, max_pool3d(vol, 2), 2)": lambda torch, F, vol: pulled_back(
        torch, F.max_pool3d(vol, 2), vol
    ),
    "layer_norm(c, v, w), layer_norm(a, eps=0.1)": lambda F, a, c, v, w: (
        F.layer_norm(c, (5,), v, w),
        F.layer_norm(a, (5,), eps=0.1),
    ),
    "batch_norm(c, u, spread, v[:3], w[:3]), batch_norm(a.T, u, spread)": lambda F, a, c, u, spread, v, w: (
        F.batch_norm(c, u.detach(), spread.detach(), v[:3], w[:3]),
        F.batch_norm(a.T, u.detach(), spread.detach()),
    ),
    "batch_norm_train(c, u, spread, v[:3], w[:3])[0]": lambda F, c, u, spread, v, w: trained_norm(
        F, c, u, spread, v[:3], w[:3]
    )[0],
    "*batch_norm_train(c, u, spread, momentum=0.2)[1:]": lambda F, c, u, spread: trained_norm(
        F, c, u, spread, None, None
    )[1:],
    "attention(c, keys, sin(keys)), attention(c, keys, keys, causal=True)": lambda F, c, keys: (
        F.scaled_dot_product_attention(c, keys, keys.sin()),
        F.scaled_dot_product_attention(c, keys, keys, is_causal=True),
    ),
    "attention(c, keys, keys, mask=allowed, scale=0.3)": lambda F, c, keys, allowed: (
        F.scaled_dot_product_attention(c, keys, keys, allowed, scale=0.3)
    ),
    "cross_entropy(a, labels), cross_entropy(v, 2), "
    "cross_entropy(c, j[:2, :3])": lambda F, a, c, v, j, labels: (
        F.cross_entropy(a, labels.long()),
        F.cross_entropy(v, labels[2].long()),
        F.cross_entropy(c.transpose(1, 2), j[:2, :3].long()),
    ),
    "cross_entropy(a, softmax(b))": lambda F, a, b: F.cross_entropy(a, b.softmax(-1)),
    "sgd(a, b, 0.1, weight_decay=0.2)": lambda torch, a, b: optimised(
        torch.optim.SGD, a, [b], lr=0.1, weight_decay=0.2
    ),
    two_steps("momentum", "lr=0.1"): lambda torch, a, b, pos: optimised(
        torch.optim.SGD, a, [b, pos], lr=0.1, momentum=0.9
    ),
    two_steps("momentum", "0.1, 0.5, nesterov=True"): lambda torch, a, b, pos: optimised(
        torch.optim.SGD, a, [b, pos], lr=0.1, momentum=0.5, nesterov=True
    ),
    two_steps("rmsprop", "lr=0.1"): lambda torch, a, b, pos: optimised(
        torch.optim.RMSprop, a, [b, pos], lr=0.1
    ),
    two_steps("adam", "lr=0.1"): lambda torch, a, b, pos: optimised(torch.optim.Adam, a, [b, pos], lr=0.1),
    two_steps("adam", "0.1, 0.0, 0.9, 0.01, weight_decay=0.3"): lambda torch, a, b, pos: optimised(
        torch.optim.AdamW, a, [b, pos], lr=0.1, betas=(0.0, 0.9), eps=0.01, weight_decay=0.3
    ),
    "resize(img[:1, :2], (5, 13)), resize(img[:1, :1], (14, 4), mode='nearest')": lambda F, img: (
        F.interpolate(img[:1, :2], (5, 13)),
        F.interpolate(img[:1, :1], (14, 4)),
    ),
    "resize(img[:1, :2], (4, 14), mode='bilinear')": lambda F, img: F.interpolate(
        img[:1, :2], (4, 14), mode="bilinear"
    ),
    "texture(img[0], uv)": lambda F, img, uv: F.grid_sample(
        img[:1], uv[None] * 2 - 1, padding_mode="border", align_corners=False
    )[0],
}
