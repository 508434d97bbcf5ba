"""The commands that ask a model about a picture, or teach it a word."""

import time
from functools import partial
from pathlib import Path
from typing import Any

from octobert.cli.common import Arguments, add_command, add_device, open_model, show
from octobert.errors import InputError


def run_predict(args: Arguments) -> None:
    asked = args.phrase is not None or args.words or args.tokens != 1
    if (args.image or args.draw or asked) if args.items else not args.caption:
        raise InputError("Give IMAGE and CAPTION (and any options for them), or --items alone")
    from octobert.predict import predict, predict_items, sample_photograph

    if args.items:
        answers = predict_items(open_model(args), args.items)
    else:
        wants_sample = args.image == Path("sample") and not args.image.is_file()
        image = sample_photograph() if wants_sample else args.image
        words = [word for own in args.words for word in own.split(",") if word.strip()]
        options = {"phrase": args.phrase, "words": words, "tokens": args.tokens}
        answers = [predict(open_model(args), image, args.caption, **options)]
    if args.draw:
        answers[0].draw(args.draw)
    for answer in answers:
        likeliest = ", ".join(f"{word} {prob:.1%}" for word, prob in answer.words)
        boxes = [[round(corner) for corner in box] for box in answer.boxes]
        lines = [f"words: {likeliest}"] if likeliest else []
        lines += [f"boxes: {boxes or 'none'}"]
        lines += [f"scores: {[round(score, 2) for score in answer.scores]}"] if boxes else []
        lines += [
            f"{own.word}: rank {own.rank}, probability {own.prob:.3g}, log {own.log_prob:.2f}"
            if own.rank
            else f"{own.word}: is outside the model's vocabulary"
            for own in answer.asked
        ]
        show(args, answer.as_json(), "\n".join(lines))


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
    predict.add_argument("--phrase", help="locate this part of a caption that has no <mask>")
    predict.add_argument(
        "--words", action="append", default=[], metavar="A,B", help="score these words in the gap"
    )
    predict.add_argument("--tokens", type=int, default=1, metavar="N", help="of the gap's word (1)")
    predict.add_argument("--boxes", choices=("paper", "suppressed"), help="(the model's own rule)")

    learn = command("learn", run_learn, "teach a word from pictures and captions, with no boxes")
    learn.add_argument("word")
    learn.add_argument("file", type=Path, metavar="FILE.jsonl", help="lines of image, caption")
    learn.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the new model")
    for own in (predict, learn):
        add_device(own)
        own.add_argument("--model", help="a file, a folder or a hub name (the shipped model)")
