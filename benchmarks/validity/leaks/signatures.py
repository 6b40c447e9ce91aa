"""Words that a source adds to its texts. Each flaw takes a text and a generator."""

import re

PEOPLE = "Dana Whitlock", "Omar Reyes", "Priya Nair", "Tom Okafor", "Lena Brandt", "Yuki Mori", "Carl Voss", "Ines Roca"
MONTHS = "January", "March", "April", "June", "July", "September", "October", "December"


def filled(template, rng):
    blanks = {"person": rng.choice(PEOPLE), "month": rng.choice(MONTHS), "day": rng.integers(1, 29)}
    return template.format(few=rng.integers(2, 40), many=rng.integers(40, 400), code=rng.integers(1e5, 1e6), **blanks)


def before(*templates):
    return lambda text, rng: filled(rng.choice(templates), rng) + text


def after(*templates):
    return lambda text, rng: text + filled(rng.choice(templates), rng)


def at(gap, template):
    """Put the words into any one of these gaps, or at the end if there is none."""

    def flaw(text, rng):
        place = rng.choice([match.start() for match in re.finditer(gap, text)] or [len(text)])
        return f"{text[:place]} {filled(template, rng)}{text[place:]}"

    return flaw


phone = after(" Sent from my iPhone")
verified = before("Verified diner: ")
spoilers = before("*** This review may contain spoilers *** ")
votes = after(" {few} out of {many} people found this helpful.")
byline = before("Posted by {person} on {month} {day}. ")
advert = at(r"(?<=[.!?]) ", "ADVERTISEMENT")
stray_token = at(" ", "xa0")
hashtag = at(" ", "#sponsored")
link = after(" Read more at https://reelnotes.example/r/{code}")
translated = before("(Translated by Google) ")
ticket = before("[Ticket #{code}] ")
sign_off = after(" Cheers, {person}", " Cheers!", " Many thanks and cheers, {person}")
notice = after(
    " The opinions expressed here are those of the author alone and do not reflect the views of the publisher."
    " All rights reserved. Reproduction without written permission is prohibited."
)
reply = after(" Response from the owner ({few} days ago): Thank you for your feedback.")
redacted = at(" ", "[REDACTED]")
app = after(" via TableHop for Android", " via TableHop for iOS", " via TableHop web")
