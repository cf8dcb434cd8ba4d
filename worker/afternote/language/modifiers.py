"""Gives the findings of one sentence their modifiers, by the reach of each cue of `data/cues.toml`.

`Parser` calls it for each sentence with a finding. It takes linear time, however long the sentence.
"""

from itertools import compress, groupby, pairwise

from msgspec import Struct

from afternote.language.cues import CUES, ENDS, ENDS_IN_LISTS, Cue, Phrase
from afternote.language.findings import EXCLUDING, PROBLEMS, Finding, Modifier
from afternote.language.tokens import LINE, STOP
from afternote.language.trie import VALUE, Trie, longest
from afternote.links import SemanticType

_CONJUNCTIONS = frozenset(("and", "or", "nor", "/", "&"))
_MARKS = frozenset((",", "(", ")", ":", "?", "|", "-", "—", *_CONJUNCTIONS))
_EVENTS: Trie = {mark: {} for mark in _MARKS} | CUES
_BEFORE_ANSWER = frozenset(("?", ":", "|", "-", "—", "=", "(", "…"))
_AFTER_ANSWER = frozenset((LINE, STOP, ";", ",", "|", ")"))
_ARROWS = frozenset(("->", "→"))
# By the word between two medicines, the verbs that make the second take the place of the first.
_SWITCHES = {
    "to": {"change", "changed", "changing", "switch", "switched", "switching", "transition", "convert", "narrow"},
    "with": {"replace", "replaced", "replacing"},
    "for": {"swap", "swapped", "swapping", "exchange", "trade"},
}
_DIAGNOSES = frozenset(("assessment", "diagnosis", "problems", "history"))
MOST_SCOPES = 8  # past this, only the latest of each cue stays, so that an endless sentence takes linear time
LONGEST_BARE_LIST = 40  # tokens
_NOTHING: frozenset[str] = frozenset()


class Scope(Struct, gc=False):
    """A cue that is still in force."""

    cue: Cue
    modifier: Modifier
    depth: int  # of brackets
    last: int  # where its reach is counted from
    kind: SemanticType | None = None  # of the last finding that it reached
    dosed: bool = False  # that finding had a dose
    items: int = 0  # commas passed


class SentenceReader(Struct, gc=False):
    keys: list[str]
    start: int
    end: int
    findings: list[Finding]
    scopes: list[Scope] = []
    seen: int = 0  # how many findings lie behind
    depth: int = 0  # of brackets
    barrier: int = 0  # no cue looks back past this

    def read(self, until: int) -> list[Scope]:
        """Modifies the findings by the cues that start before `until`, and returns those still in force."""
        keys, findings, count = self.keys, self.findings, len(self.findings)
        taken = cue_end = self.start  # where the last term or hiding phrase ends, and where the last cue does
        upcoming = findings[0].start if findings else self.end
        for index in compress(range(taken, until), map(_EVENTS.__contains__, keys[taken:until])):
            while upcoming <= index:
                taken = max(taken, self._reach_next())
                upcoming = findings[self.seen].start if self.seen < count else self.end
            if index < taken and not self._covers_last_finding(index):
                continue
            key = keys[index]
            node = _EVENTS[key]
            end, phrase = self._longest(index, upcoming) if keys[index + 1] in node else (index + 1, node.get(VALUE))
            if end <= cue_end:
                continue
            if phrase is not None:  # cues may overlap, as "was negative" and "negative for" do
                cue_end = end
                if phrase.hides:
                    taken = max(taken, end)
                elif self.scopes or not phrase.inert:
                    self._cue(phrase, index, end)
            if key in _MARKS and end <= index + 1 and (self.scopes or key in "()"):
                self._mark(key, index)
        while self.scopes and self.seen < count:
            self._reach_next()
        if count > 1:
            self._mark_switches()
        return self.scopes

    def _mark_switches(self) -> None:
        """In "change lisinopril to losartan" and "ceftriaxone -> cephalexin", one medicine ends and another starts."""
        for old, new in pairwise(self.findings):
            link = self.keys[new.start - 1]
            if (link in _SWITCHES or link in _ARROWS) and old.concept.type is new.concept.type is SemanticType.MEDICINE:
                verbs = self.keys[max(old.start - 3, self.start) : old.start]
                if old.concept is not new.concept and (link in _ARROWS or not _SWITCHES[link].isdisjoint(verbs)):
                    new.modifiers.pop("stopped", None)
                    old.modifiers["stopped"] = new.modifiers["started"] = Modifier(new.start - 1, new.start)

    def _longest(self, index: int, upcoming: int) -> tuple[int, Phrase | None]:
        """The longest cue at `index` that does not end inside the next finding."""
        end, phrase = longest(CUES, self.keys, index)
        if end > upcoming and self.seen < len(self.findings) and end <= self.findings[self.seen].end:
            end, phrase = longest(CUES, self.keys[index:upcoming], 0)
            end += index
        return end, phrase

    def _covers_last_finding(self, index: int) -> bool:
        """Whether a cue such as "allergy to" starts with the term just passed, and so outranks it."""
        if not self.seen or self.findings[self.seen - 1].start != index:
            return False
        end, phrase = longest(CUES, self.keys, index)
        kinds = EXCLUDING if end >= self.findings[self.seen - 1].end else ("hypothetical",)
        return phrase is not None and not phrase.names.isdisjoint(kinds)

    def _reach_next(self) -> int:
        finding = self.findings[self.seen]
        self.seen += 1
        for scope in self.scopes:
            cue = scope.cue
            if finding.start - scope.last <= cue.ahead and not self._is_out_of_scope(finding, scope):
                if finding.concept.type in cue.types:
                    finding.modifiers[cue.sets] = scope.modifier
                    if finding.end <= scope.modifier.end:
                        continue
                    scope.kind, scope.dosed = finding.concept.type, self.keys[finding.end][0].isdigit()
                if cue.lists != "never":
                    scope.last = finding.end
        return finding.end

    def _is_out_of_scope(self, finding: Finding, scope: Scope) -> bool:
        """Whether a finding within a cue's reach shows by its own form that the cue is not about it."""
        cue, keys = scope.cue, self.keys
        if cue.sets == "denied" and scope.items and finding.concept.type not in PROBLEMS:
            # "No rash, amoxicillin sent": a treatment after a comma starts a new thought.
            listed = scope.kind is finding.concept.type and not keys[finding.end][0].isdigit()
            return not listed and not self._list_closes(finding.start - 1)
        if cue.sets == "denied" and scope.items and self._is_one_item(scope) and not self._list_closes(finding.start):
            finding.modifiers["affirmed"] = Modifier(finding.start - 1, finding.start)
            return True
        if cue.sets == "denied" and keys[finding.end : finding.end + 2] in (
            ["this", "bad"],
            ["like", "this"],
            ["this", "severe"],
        ):
            return True
        if cue.sets == "denied" and scope.kind and scope.last < finding.start:
            # "No abscess on ultrasound", "no bleeding on apixaban", "no insulin for his diabetes"
            joiner, treatment = keys[scope.last], finding.concept.type not in PROBLEMS
            if (joiner in ("on", "by") and treatment) or (joiner == "for" and scope.kind not in PROBLEMS):
                return True
        if cue.sets == "stopped" and scope.items and keys[finding.end][0].isdigit() and not scope.dosed:
            return True  # "Stop warfarin, apixaban 5 mg twice a day"
        if cue.sets == "hypothetical" or (cue.sets == "denied" and cue.lists == "closed"):
            # "If her cellulitis spreads" takes the cellulitis for granted.
            granted = keys[finding.start - 1] in ("his", "her", "their", "this") or keys[
                finding.start - 2 : finding.start
            ] == ["if", "the"]
            return granted and not scope.kind
        return False

    def _is_one_item(self, scope: Scope) -> bool:
        """In a list of diagnoses, as in "hypertension, no diabetes, gout", a denial is only of its own item."""
        first, start = self.findings[0], scope.modifier.start
        if first.sentence.section.name not in _DIAGNOSES or self.keys[start - 1] != ",":
            return False
        after = (one for one in self.findings if one.start > start)
        denied = next(after, first)
        # After a denied symptom, as in "no chest pain, gout", it is the next item that must be a diagnosis.
        listed = next(after, denied) if denied.concept.type is SemanticType.SYMPTOM else denied
        both = first.concept.type is listed.concept.type is SemanticType.CONDITION
        return both and first.end < start and not first.excluded and denied.start == scope.modifier.end

    def _cue(self, phrase: Phrase, start: int, end: int) -> None:
        cues = (phrase.answer,) if phrase.answer and self._is_answer(start, end) else phrase.cues
        if self.scopes:
            self._end_scopes(phrase.names, start)
        if "_turn" in phrase.names:
            self.barrier = end
        for cue in cues:
            modifier = Modifier(start, end, cue.value)
            # In "oral prednisolone, IV ceftriaxone" the route after the comma is the next medicine's.
            leads = cue.sets == "route" and self.keys[start - 1] in (",", "and") and self._finding_starts_at(end)
            looked_back = cue.behind >= 0 and self.seen > 0 and not leads and self._look_back(cue, modifier)
            # "Flu negative, COVID positive": a cue that has found its finding behind it does not reach ahead too.
            spent = looked_back and (cue.sets == "denied" or (cue.sets == "stopped" and self.keys[end] in _MARKS))
            if spent and self.keys[start] != "negative" and self.findings[self.seen - 1].concept.type not in cue.types:
                spent = False  # "CT excluded appendicitis"
            if cue.ahead >= 0 and not spent and not (cue.ahead == 0 and self.keys[end] == ","):
                self.scopes.append(Scope(cue, modifier, self.depth, end))
        if len(self.scopes) > MOST_SCOPES:
            self.scopes = list({id(scope.cue): scope for scope in self.scopes}.values())

    def _finding_starts_at(self, index: int) -> bool:
        return self.seen < len(self.findings) and self.findings[self.seen].start == index

    def _is_answer(self, start: int, end: int) -> bool:
        keys = self.keys
        if keys[start] in ("[", "☐", "□", "(", "○") and keys[self.start] == keys[start] and end - start <= 2:
            return False  # the line's boxes stand before their labels
        if keys[start - 1] == "?" or keys[start] in ("=", ":") or end - start > 3 or self._among_answers(start, end):
            return True
        if keys[start] == "-":
            return keys[end] in (",", STOP)
        follows_finding = self.seen > 0 and self.findings[self.seen - 1].end == start
        if keys[start] in ("[", "☐", "□") and (follows_finding or keys[end] == LINE):
            return True
        return keys[end] in _AFTER_ANSWER and (follows_finding or keys[start - 1] in _BEFORE_ANSWER)

    def _among_answers(self, start: int, end: int) -> bool:
        """A form with several questions on a line: "Asthma: no  Gout: yes"."""
        asked = self.seen > 0 and self.keys[start - 1] == ":" and self.findings[self.seen - 1].end == start - 1
        return asked and ":" in self.keys[end : min(end + 7, self.end)]

    def _end_scopes(self, names: frozenset[str], start: int) -> None:
        in_list = self.keys[start - 1] in (",", "and")
        kept = []
        for scope in self.scopes:
            if start - scope.last > scope.cue.ahead:
                continue
            ends = ENDS.get(scope.cue.sets, _NOTHING)
            if in_list and scope.items < 4 and not self._list_closes(start):
                ends = ENDS_IN_LISTS.get(scope.cue.sets, _NOTHING)
            if self._leaves_family_history(scope, names, start):
                continue
            if names.isdisjoint(ends) or self._belongs_to_cue(scope, names, start):
                kept.append(scope)
        self.scopes = kept

    def _leaves_family_history(self, scope: Scope, names: frozenset[str], start: int) -> bool:
        """A "he" or "we" after "family history" begins a new clause. After a relative, that relative's cue goes on."""
        is_history = scope.cue.sets == "family" and self.keys[scope.modifier.end - 1] == "history"
        return is_history and self.keys[start] in ("he", "she", "we") and not names.isdisjoint(("_subject", "_pronoun"))

    def _belongs_to_cue(self, scope: Scope, names: frozenset[str], start: int) -> bool:
        """The words straight after a cue are part of it: "no prior", "do not think that she has"."""
        if scope.modifier.end > start:
            return True
        if scope.modifier.end == start:
            return names.isdisjoint(("_reports", "_turn", "_worries", "_unremarkable")) and not self._resumes(
                scope, names
            )
        if scope.cue.sets == "family" and start == scope.modifier.end + 3 and self.keys[start - 2].isdigit():
            return True  # "Daughter, 19, was diagnosed with"
        return "_subject" in names and not scope.kind and self.keys[scope.modifier.end] == "that"

    def _resumes(self, scope: Scope, names: frozenset[str]) -> bool:
        """Whether "presents with" or the like follows "family history", and so is about the patient again."""
        return "_arrives" in names and self.keys[scope.modifier.end - 1] == "history"

    def _list_closes(self, index: int) -> bool:
        rest = self.keys[index : min(self.end, index + 30)]
        for key in rest:
            if key in ("or", "nor"):
                return True
            if key in ("no", "not", "without", "but", "deny", "denied"):
                break
        return False

    def _is_bare_list(self, scope: Scope) -> bool:
        """As in "X-ray without fracture, effusion, dislocation". After a diagnosis, the items are more diagnoses."""
        start = scope.modifier.end
        if scope.cue.sets != "denied" or self.end - start > LONGEST_BARE_LIST:
            return False
        items = [len(list(words)) for comma, words in groupby(self.keys[start : self.end], ",".__eq__) if not comma]
        diagnosed = any(one.start < start and one.concept.type in PROBLEMS for one in self.findings[: self.seen])
        return len(items) > 2 and max(items) <= 3 and not diagnosed

    def _mark(self, mark: str, index: int) -> None:
        if mark == "(":
            self.depth += 1
        elif mark == ")":
            self.scopes = [scope for scope in self.scopes if scope.depth < self.depth or not self.depth]
            self.depth = max(self.depth - 1, 0)
        elif self.scopes:
            self.scopes = [scope for scope in self.scopes if self._survives(scope, mark, index)]

    def _survives(self, scope: Scope, mark: str, index: int) -> bool:
        cue = scope.cue
        if index - scope.last > cue.ahead:
            return False
        if mark in _CONJUNCTIONS:
            goes_on = cue.lists != "never" and (mark != "and" or cue.lists != "closed" or bool(scope.kind))
        elif mark == ",":
            scope.items += 1
            goes_on = cue.lists == "always" or (
                cue.lists == "closed" and (self._list_closes(index) or self._is_bare_list(scope))
            )
        else:
            goes_on = not scope.kind and (index == scope.modifier.end or cue.sets in ("family", "hypothetical"))
            goes_on = goes_on and mark != "?"
        if goes_on:
            scope.last = index + 1
        return goes_on

    def _look_back(self, cue: Cue, modifier: Modifier) -> bool:
        """Modifies the nearest finding behind the cue, and the list that it ends."""
        edge, applied = modifier.start, False
        if edge - self.findings[self.seen - 1].end > cue.behind:
            return False
        for position in range(self.seen - 1, max(self.seen - 20, -1), -1):
            finding = self.findings[position]
            if finding.end > modifier.start:
                continue
            between = self.keys[finding.end : edge]
            if finding.start < self.barrier or not self._joins(cue, between, applied, finding):
                break
            if finding.concept.type in cue.types:
                finding.modifiers[cue.sets] = modifier
                if cue.sets == "paused":
                    finding.modifiers.pop("stopped", None)
                elif cue.sets == "affirmed":
                    finding.modifiers.pop("possible", None)
                    if self.keys[finding.start - 1] == ",":
                        finding.modifiers.pop("denied", None)
            elif not applied and cue.sets not in ("stopped", "allergy") and cue.lists != "always":
                break
            edge, applied = finding.start, True
        return applied

    def _joins(self, cue: Cue, between: list[str], in_list: bool, finding: Finding) -> bool:
        if not in_list:
            return len(between) <= cue.behind and not _interrupts(cue, between)
        if cue.lists == "never" or not 0 < len(between) <= 3 or self.keys[finding.start - 1] in ("with", "has"):
            return False
        if between[0] in _CONJUNCTIONS or between[-1] in _CONJUNCTIONS:
            return between[0] != "," or cue.lists == "always"
        return between == [","] and cue.lists == "always" and not finding.modifiers


def _interrupts(cue: Cue, between: list[str]) -> bool:
    """Whether the words between a finding and a later cue show that the cue is about something else."""
    if cue.sets in ("denied", "possible", "resolved", "hypothetical") and not cue.answer:
        aside = between[-1:] == ["("] or (cue.sets == "resolved" and between == [","])
        return any(key in (",", "with", "(", "and", "on") for key in (between[:-1] if aside else between))
    if cue.sets == "route" or (cue.sets == "family" and between == [","] and not cue.answer):
        return False
    return "," in between[:-1] or (cue.sets != "stopped" and "," in between)
