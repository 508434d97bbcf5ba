"""A small JupyterLab widget for trying a model on one's own photograph."""

from html import escape

import ipywidgets as widgets

from octobert.core.errors import InputError, OctobertError
from octobert.model.base import Model
from octobert.predict import predict, sample_photograph

MAX_MB = 100
INSTRUCTIONS = f"""Write a caption with one <code>&lt;mask&gt;</code> and press Enter, or choose a
photograph of your own, of up to {MAX_MB} MB. If nothing happens, Jupyter has dropped the file: it
takes only 10 MB unless <code>./run lab</code> starts it. Then run this cell again."""


def try_it(model: Model, caption: str = "A woman with a white <mask> on her head.") -> widgets.VBox:
    """Choose a file or edit the caption, and the answer follows. Nothing is saved."""
    upload = widgets.FileUpload(accept="image/*", description="Photograph")
    text = widgets.Text(caption, continuous_update=False, layout={"width": "32em"})
    button = widgets.Button(description="Predict")
    message, picture = widgets.HTML(), widgets.Image(layout={"max_width": "36em"})

    def update(_: object = None) -> None:
        image = upload.value[0]["content"].tobytes() if upload.value else sample_photograph()
        name = upload.value[0]["name"] if upload.value else "the sample, a portrait of Grace Hopper"
        try:
            if isinstance(image, bytes) and len(image) > MAX_MB * 10**6:
                raise InputError(f"{name} has {len(image) / 1e6:.0f} MB, over the {MAX_MB} allowed")
            answer = predict(model, image, text.value)
        except OctobertError as error:
            message.value, picture.layout.display = escape(str(error)), "none"
            return
        picture.value, picture.layout.display = answer._repr_png_(), "block"
        nothing = "" if answer.boxes else " It found no box for the gap."
        message.value = f"This is about {escape(name)}.{nothing}<br>{INSTRUCTIONS}"

    upload.observe(update, "value")
    text.observe(update, "value")
    button.on_click(update)
    update()
    return widgets.VBox([widgets.HBox([upload, text, button]), message, picture])
