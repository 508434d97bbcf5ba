"""A small JupyterLab widget for trying a model on one's own photograph."""

from html import escape

import ipywidgets as widgets

from octobert.errors import OctobertError
from octobert.model.base import Model
from octobert.predict import predict, sample_photograph


def try_it(model: Model, caption: str = "A person wearing a <mask>.") -> widgets.VBox:
    """Choose a file or edit the caption, and the answer follows. Nothing is saved."""
    upload = widgets.FileUpload(accept="image/*", description="Photograph")
    text = widgets.Text(caption, continuous_update=False, layout={"width": "32em"})
    button = widgets.Button(description="Predict")
    message, picture = (
        widgets.HTML(),
        widgets.Image(layout={"max_width": "36em", "display": "none"}),
    )

    def update(_: object) -> None:
        image = upload.value[0]["content"].tobytes() if upload.value else sample_photograph()
        try:
            picture.value = predict(model, image, text.value)._repr_png_()
            message.value, picture.layout.display = "", "block"
        except OctobertError as error:
            message.value, picture.layout.display = escape(str(error)), "none"

    upload.observe(update, "value")
    text.observe(update, "value")
    button.on_click(update)
    return widgets.VBox([widgets.HBox([upload, text, button]), message, picture])
