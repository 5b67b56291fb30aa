from types import SimpleNamespace

from qpmsim.files.images import Selection, open_images


def read_image(sources, **selecting):
    with open_images(sources, Selection(**selecting)) as stack:
        return SimpleNamespace(values=stack.read(), **vars(stack))
