"""The commands that ask a model about a picture, or teach it a word."""

import time
from functools import partial
from pathlib import Path
from typing import Any

from octobert.cli.common import Arguments, add_command, open_model, show
from octobert.errors import InputError


def run_predict(args: Arguments) -> None:
    if (args.image or args.draw) if args.items else not args.caption:
        raise InputError("Give IMAGE and CAPTION (and --draw, if you like), or --items alone")
    from octobert.predict import predict, predict_items, sample_photograph

    if args.items:
        answers = predict_items(open_model(args), args.items)
    else:
        wants_sample = args.image == Path("sample") and not args.image.is_file()
        image = sample_photograph() if wants_sample else args.image
        answers = [predict(open_model(args), image, args.caption)]
    if args.draw:
        answers[0].draw(args.draw)
    for answer in answers:
        words = ", ".join(f"{word} {prob:.1%}" for word, prob in answer.words)
        boxes = [[round(corner) for corner in box] for box in answer.boxes]
        show(args, answer.as_json(), f"words: {words}\nboxes: {boxes or 'none'}")


def run_learn(args: Arguments) -> None:
    from octobert.learn import learn_from_file, new_model_file
    from octobert.model.files import save_model

    target, model = new_model_file(args.out), open_model(args)
    started = time.monotonic()
    model = learn_from_file(model, args.word, args.file)
    seconds = round(time.monotonic() - started, 2)
    save_model(model, target)
    words = list(model.word_head.taught_rows)
    text = f"Learned {args.word} in {seconds} s. Use it with --model {args.out}"
    show(args, {"model": target, "words": words, "seconds": seconds}, text)


def add_commands(commands: Any) -> None:
    command = partial(add_command, commands)
    predict = command("predict", run_predict, "fill and ground the <mask> in a caption")
    predict.add_argument("image", type=Path, nargs="?", help="a file, or `sample`")
    predict.add_argument("caption", nargs="?")
    predict.add_argument("--items", type=Path, metavar="FILE.jsonl", help="lines of image, caption")
    predict.add_argument("--draw", type=Path, metavar="PNG", help="draw the answer")

    learn = command("learn", run_learn, "teach a word from pictures and captions, with no boxes")
    learn.add_argument("word")
    learn.add_argument("file", type=Path, metavar="FILE.jsonl", help="lines of image, caption")
    learn.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the new model")
    for own in (predict, learn):
        own.add_argument("--model", help="a file, a folder or a hub name (the shipped model)")
