"""What one English noun in a caption tells us about the other objects in its image.

Captions leave most of an image unsaid. A photograph of "a man" also shows "a person", and probably
"a shirt". The presence head needs to know this, or it learns what people mention and not what they
see. A language model wrote these lists, for the common nouns of Flickr30K's training captions.
"""

from collections.abc import Iterable

# Each phrase is true of an image that has one of these nouns. The relation is transitive.
IMPLIED_BY = {
    "a person": """man woman child someone people adult teenager individual player skateboarder
        snowboarder rider surfer skier biker worker climber hiker cyclist bicyclist motorcyclist
        racer runner officer policeman photographer wrestler driver clown swimmer performer
        musician referee goalie coach catcher pitcher batter skater cowboy singer dancer artist
        guard fisherman chef kayaker diver jockey gymnast drummer guitarist athlete boxer
        firefighter soldier tourist pedestrian spectator student teacher""",
    "someone": "person",
    "people": """men women children kids boys girls guys ladies adults crowd couple team players
        workers family friends spectators onlookers audience teenagers students hikers""",
    "a man": "guy gentleman father groom men",
    "a guy": "man",
    "men": "guys gentlemen",
    "a woman": "lady mother bride women",
    "a lady": "woman",
    "women": "ladies",
    "ladies": "women",
    "an adult": "man woman",
    "a child": "boy kid toddler baby children",  # captions call many grown women "a girl"
    "a kid": "child",
    "children": "kids boys",
    "kids": "children",
    "a baby": "infant babies",
    "an animal": """dog cat horse bird fish cow bull sheep goat camel bear deer tiger lion elephant
        pig""",
    "a dog": "puppy puppies greyhound poodle retriever terrier collie beagle bulldog pitbull",
    "a cat": "kitten",
    "a horse": "pony",
    "a bird": "pigeon duck swan goose geese seagull eagle",
    "clothing": """shirt jacket pants shorts dress skirt suit uniform sweater vest costume outfit
        clothes""",
    "clothes": "clothing",
    "a shirt": "t-shirt jersey blouse",
    "a jacket": "coat",
    "pants": "jeans trousers",
    "a hat": "cap beanie",
    "glasses": "sunglasses eyeglasses",
    "shoes": "boots sneakers sandals",
    "a bag": "backpack purse handbag",
    "a vehicle": "car truck bus van motorcycle train",
    "a car": "jeep suv taxi",
    "a bike": "bicycle motorcycle",
    "a bicycle": "cyclist bicyclist",
    "a motorcycle": "motorbike motorcyclist",
    "a boat": "canoe kayak sailboat ship",
    "an instrument": "guitar drum violin accordion flute piano bagpipes banjo trumpet saxophone",
    "a phone": "cellphone",
    "a computer": "laptop",
    "a drink": "beer coffee wine soda",
    "food": "cake pizza sandwich meal meat fruit vegetables bread",
    "a building": "house church castle",
    "a tree": "forest woods",
    "trees": "forest woods",
    "a couch": "sofa",
    "stairs": "steps staircase",
    "water": "ocean sea lake river pool pond stream creek wave surf puddle waterfall",
    "the ocean": "sea",
    "grass": "lawn meadow",
    "a road": "street highway",
}

# An image that has the first noun often shows the others too, so they are no safe negatives.
OFTEN_WITH = {
    "person": """face head hair eye eyes nose mouth ear ears neck shoulder shoulders arm arms hand
        hands finger fingers leg legs foot feet body back clothing clothes outfit shirt t-shirt top
        pants shoes one""",
    "people": "man men woman women guy guys lady ladies adult adults group others shirts jacket",
    "children": "boy boys girl girls",
    "child": "toddler",
    "girl": "child kid woman lady female",
    "girls": "children kids women ladies",
    "woman": "female girl",
    "man": "male",
    "animal": "face head eye eyes nose mouth ear ears leg legs body back fur tail paws one",
    "jacket": "coat",
    "bike": "bicycle wheel",
    "road": "street pavement sidewalk",
    "sidewalk": "street pavement",
    "beach": "sand shore water ocean",
    "ocean": "waves",
    "field": "grass",
    "grass": "field lawn",
    "building": "wall window buildings",
    "hill": "slope",
    "tree": "trees",
}

# These fit nearly every image.
ALWAYS_PLAUSIBLE = "something object thing things item one other others area background ground"

COLOURS = "black white gray grey brown red orange yellow green blue purple pink"


def implied_nouns(nouns: Iterable[str]) -> set[str]:
    """Return some lower-case nouns, their singulars, and all the nouns that they imply."""
    known = {form for noun in nouns for form in (noun, noun.removesuffix("s"))}
    size = 0
    while size < len(known):
        size = len(known)
        known |= {general for general, specific in _IMPLIED_BY_NOUN.items() if specific & known}
    return known


def implied_phrases(nouns: Iterable[str]) -> list[str]:
    """List the phrases of `IMPLIED_BY` that are true of an image that has some nouns."""
    known = implied_nouns(nouns)
    return [phrase for phrase in IMPLIED_BY if noun_of(phrase) in known]


def plausible_words(words: Iterable[str]) -> set[str]:
    """Return the words that might describe an image, given all the words of its captions."""
    known = implied_nouns(words)
    companions = (OFTEN_WITH[noun] for noun in known & OFTEN_WITH.keys())
    return known.union(ALWAYS_PLAUSIBLE.split(), *map(str.split, companions))


def needed_words(phrase: str) -> set[str]:
    """Return a phrase's noun and colours. An image lacks the phrase if any is implausible."""
    return {noun_of(phrase)} | set(phrase.lower().split()).intersection(COLOURS.split())


def noun_of(phrase: str) -> str:
    return phrase.split()[-1].lower()


_IMPLIED_BY_NOUN = {noun_of(phrase): set(nouns.split()) for phrase, nouns in IMPLIED_BY.items()}
