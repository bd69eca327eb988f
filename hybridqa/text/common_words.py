"""English words that every text has, which say little of its subject."""

ASKING = frozenset(["what", "which", "who", "whom", "whose", "when", "where", "why", "how"])
COMMON = ASKING | frozenset(
    """a an the and or but of in on at to for from by with as into than that this these those there
    is are was were be been being am do does did has have had can could will would should may might
    it its he she his her they them their i my me we our you your s t not if so
    many much""".split()  # noqa: SIM905
)
