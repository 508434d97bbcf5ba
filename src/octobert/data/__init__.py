"""Corpora and their readers, the GOVA splits, and generated scenes. Nothing here needs torch."""

from octobert.data.held_out import read_splits
from octobert.data.photographs import open_image
from octobert.data.readers.corpus import FLICKR
from octobert.data.readers.flickr import read_flickr
from octobert.data.records import GAP, Caption, Cloze, Phrase, Picture, enclosing, pairwise_iou
from octobert.data.words import clozes_of, word_list, words_in
from octobert.data.world import generate_world
