"""A small Jupyter widget for trying a model on one's own photograph."""

from html import escape
from pathlib import Path

import ipywidgets as widgets

from octobert.checkpoints.loading import load_model
from octobert.core.errors import InputError, OctobertError
from octobert.model.base import Model
from octobert.predict import predict, sample_photograph

MAX_MB = 100
INSTRUCTIONS = f"""Write a caption with one <code>&lt;mask&gt;</code> and press Enter, or choose a
photograph of your own, of up to {MAX_MB} MB. If nothing happens, Jupyter has dropped the file: it
takes only 10 MB unless <code>./run lab</code> starts it. Then run this cell again."""


def try_it(
    model: Model | None = None, caption: str = "A woman with a white <mask> on her head."
) -> widgets.VBox:
    """Make a widget that predicts and locates the masked word of a caption, in any photograph.

    The answer is drawn again whenever you upload a photograph or edit the caption. Nothing is
    saved. The widget works with ipywidgets 7.7 and 8.

    Args:
        model: The model to ask. The default is the shipped model.
        caption: The first caption, with one `<mask>`. It is asked about the sample photograph.

    Returns:
        The widget. Jupyter shows it if the call is the last line of a cell.
    """
    model = load_model() if model is None else model
    upload = widgets.FileUpload(accept="image/*", description="Photograph")
    text = widgets.Text(caption, continuous_update=False, layout={"width": "32em"})
    button = widgets.Button(description="Predict")
    message, picture = widgets.HTML(), widgets.Image(layout={"max_width": "36em"})

    def update(_: object = None) -> None:
        name, image = _chosen_photograph(upload)
        try:
            if isinstance(image, bytes) and len(image) > MAX_MB * 10**6:
                raise InputError(f"{name} has {len(image) / 1e6:.0f} MB, over the {MAX_MB} allowed")
            answer = predict(model, image, text.value)
        except OctobertError as error:
            message.value, picture.layout.display = escape(str(error)), "none"
            return
        picture.value, picture.layout.display = answer._repr_png_(), "block"
        nothing = "" if answer.boxes else " The model found no box for the masked word."
        message.value = f"This is about {escape(name)}.{nothing}<br>{INSTRUCTIONS}"

    upload.observe(update, "value")
    text.observe(update, "value")
    button.on_click(update)
    update()
    return widgets.VBox([widgets.HBox([upload, text, button]), message, picture])


def _chosen_photograph(upload: widgets.FileUpload) -> tuple[str, bytes | Path]:
    """Return the name and content of the uploaded file, or of the sample until there is one."""
    if not upload.value:
        return "the sample, a portrait of Grace Hopper", sample_photograph()
    if isinstance(upload.value, dict):  # ipywidgets 7, which Colab has, lists the files by name
        ((name, file),) = upload.value.items()
        return name, file["content"]
    (file,) = upload.value
    return file["name"], file["content"].tobytes()
