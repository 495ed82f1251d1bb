"""Bringing the notes up to date with the last key and the screen that followed it."""

from typing import Any

import numpy as np

from undercroft.nethack.encoders.logbook import book, items
from undercroft.nethack.encoders.text import (
    compiled,
    find,
    has_at,
    number_after,
    phrase,
    read_number,
    word_before,
)
from undercroft.nethack.fields import ACTION_OF_KEY, COLUMNS, ROWS

_SPACE, _OPEN, _HERO = b" [@"
_LISTING = phrase("All monsters currently")


@compiled
def note(notes: Any, chars: np.ndarray, colors: np.ndarray, row: int, column: int, action: int) -> None:
    """`row` and `column` are the cursor's, and are on the screen. `action` is negative at a game's start."""
    last_turn = notes.turn
    last_place = notes.hero
    if notes.mode == book.COMMAND:
        _note_command(notes, action)
    elif notes.offered_corpse and action == _YES:
        items.note_eaten(notes)
    tried_to_move = note_key(notes, action)
    note_mode_and_status(notes, chars, row, column)
    note_events(notes, chars[0])
    items.note_offer(notes, chars[0])
    if notes.mode == book.COMMAND:
        # The hero is followed as any monster is. Without this, a shopkeeper could be taken for the hero's like.
        notes.glyphs[last_place] = notes.taken_for[notes.shown[last_place]] or notes.shown[last_place]
        note_map(notes, chars, colors, book.cell_at(row, column))
    if has_at(chars[0], 0, _LISTING):
        _note_listing(notes, chars)
    elif notes.mode in (book.COMMAND, book.MORE, book.QUESTION):
        items.note_pile(notes, chars, row if notes.mode == book.MORE else 0)
        _note_findings(notes, chars[0], last_place)
    if notes.mode == book.COMMAND:
        _note_attributes(notes, chars[ROWS - 2], chars[ROWS - 1])
        _place_news(notes, notes.hero != last_place)
    note_progress(notes, last_turn, last_place, tried_to_move)
    _note_try(notes, chars[0], row, action, notes.turn != last_turn)


# Keys

SEARCH, NORTH, _FIVE, _YES = (int(ACTION_OF_KEY[key]) for key in b"sk5y")
_LOOK, _PICK_UP, _UP, _DOWN, _ENHANCE = (int(ACTION_OF_KEY[key]) for key in b":,<>\xe5")


@compiled
def _note_command(notes: Any, action: int) -> None:
    if action == SEARCH:
        times = 5 if notes.last_keys[0] == _FIVE + 1 else 1
        notes.searches[notes.hero] = min(notes.searches[notes.hero] + times, 255)
    elif action == _LOOK:
        items.begin_pile(notes)
        notes.writing = book.NO_WRITING
    elif action == _PICK_UP:
        notes.pickups += 1
    elif action == _ENHANCE:
        notes.enhanced_at = notes.turn
    elif action in (_UP, _DOWN):
        _save_level(notes)


@compiled
def note_key(notes: Any, action: int) -> bool:
    """Returns whether it gave a direction."""
    is_known = 0 <= action < len(book.DIRECTION_OF_ACTION)
    direction = book.DIRECTION_OF_ACTION[action] if is_known else -1
    is_direction = direction >= 0 and notes.mode in (book.COMMAND, book.DIRECTION)
    key = action + 1 if is_known else 0
    if is_direction:
        key = NORTH + 1
        notes.heading = direction + 1
    _push(notes.last_keys, key)
    if notes.mode == book.COMMAND:
        _push(notes.last_commands, key)
    return is_direction


@compiled
def _push(history: np.ndarray, newest: int) -> None:
    for place in range(len(history) - 1, 0, -1):
        history[place] = history[place - 1]
    history[0] = newest


@compiled
def note_progress(notes: Any, last_turn: int, last_place: int, tried_to_move: bool) -> None:
    has_progressed = notes.turn != last_turn or notes.hero != last_place
    if has_progressed:
        notes.last_deed = notes.last_commands[0]
        notes.routes_are_current = False
    notes.keys_this_turn = notes.keys_this_turn + 1 if notes.turn == last_turn else 0
    notes.blocked_moves = notes.blocked_moves + 1 if tried_to_move and not has_progressed else 0


@compiled
def _note_try(notes: Any, message: np.ndarray, row: int, action: int, time_passed: bool) -> None:
    if time_passed or action < 0:
        notes.try_count = 0
    else:
        tried = notes.tries[notes.try_count % book.MOST_TRIES]
        tried[0], tried[1] = notes.situation, action
        notes.try_count += 1
    situation = (notes.hero * 8 + notes.mode) * 31 + notes.hit_points
    if notes.mode != book.COMMAND:
        situation = situation * 31 + row
        for character in message:
            situation = situation * 31 + character
    notes.situation = situation % (2**31 - 1)


# The prompt and the status lines

_MORE, _END, _OF = phrase("--More--"), phrase("(end)"), phrase(" of ")
_WHICH_WAY, _INSTRUCTIONS = phrase("n what direction"), phrase("For instructions")
TURN, _DEPTH, _HIT_POINTS = phrase(" T:"), phrase("Dlvl:"), phrase("HP:")
_LEVEL, _ARMOUR, _GOLD = phrase("Xp:"), phrase("AC:"), phrase("$:")
_STRENGTH, _CONSTITUTION = phrase("St:"), phrase("Co:")
_SATIATED, _HUNGRY, _WEAK, _FAINTING = phrase("Satiated"), phrase("Hungry"), phrase("Weak"), phrase("Faint")
_MOST_CAPACITY = 1000


@compiled
def note_mode_and_status(notes: Any, chars: np.ndarray, row: int, column: int) -> None:
    last_turn = notes.turn
    notes.mode = mode_of(chars, row, column)
    if notes.mode == book.COMMAND or has_at(chars[ROWS - 1], 0, _DEPTH):
        _note_status(notes, chars[ROWS - 1])
    if notes.mode == book.COMMAND and notes.turn == last_turn and _is_off_the_hero(notes, chars, row, column):
        notes.mode = book.POINTING


@compiled
def mode_of(chars: np.ndarray, row: int, column: int) -> int:
    line, message = chars[row], chars[0]
    wrapped = len(_MORE) - column  # so much of it may be at the end of the line above
    if has_at(line, column - len(_MORE), _MORE) or (
        row > 0
        and wrapped > 0
        and has_at(line, 0, _MORE[wrapped:])
        and find(chars[row - 1][-9:], _MORE[:wrapped]) >= 0
    ):
        return book.MORE
    if has_at(line, column - 6, _END) or has_at(line, column - 6, _OF) or has_at(line, column - 7, _OF):
        return book.MENU if row else book.TYPING
    ends_a_long_message = row <= 2 and line[column] == _SPACE and max(message[-3], message[-2]) > _SPACE
    if row == 0 or row > book.MAP_ROWS or ends_a_long_message:
        if find(message, _WHICH_WAY) >= 0:
            return book.DIRECTION
        for character in message:
            if character == _OPEN:
                return book.QUESTION
        return book.TYPING
    return book.POINTING if find(message, _INSTRUCTIONS) >= 0 else book.COMMAND


@compiled
def _is_off_the_hero(notes: Any, chars: np.ndarray, row: int, column: int) -> bool:
    """Whether the cursor has moved, while the hero is still shown in the same place."""
    if not notes.hero or chars[row, column] == _HERO:
        return False
    return chars[notes.hero // book.WIDTH, notes.hero % book.WIDTH - 1] == _HERO


@compiled
def _note_status(notes: Any, line: np.ndarray) -> None:
    turn = number_after(line, TURN, -1)
    if turn < 0:  # a menu covers it
        return
    for place in range(COLUMNS):
        notes.status[place] = line[place]
    hit_points = number_after(line, _HIT_POINTS, 0)
    if turn != notes.turn or hit_points != notes.hit_points:
        notes.damage = max(0, notes.hit_points - hit_points)
    notes.turn = turn
    notes.hit_points = hit_points
    hunger = 0
    for level, word in enumerate((_SATIATED, _HUNGRY, _WEAK, _FAINTING)):
        if find(line, word) >= 0:
            hunger = level + 1
    if hunger != notes.hunger:
        notes.hunger = hunger
        notes.hunger_since = turn
    depth = number_after(line, _DEPTH, 0)
    if depth != notes.depth:
        notes.depth = depth
        _forget_map(notes)


@compiled
def _note_attributes(notes: Any, upper: np.ndarray, lower: np.ndarray) -> None:
    """What changes slowly on the two status lines."""
    place = find(lower, _HIT_POINTS)
    if place < 0:
        return
    bracket = read_number(lower, place + len(_HIT_POINTS))[1]
    notes.max_hit_points = read_number(lower, bracket + 1)[0]
    notes.experience_level = number_after(lower, _LEVEL, 0)  # a hero in another shape has none
    notes.gold = number_after(lower, _GOLD, 0)
    notes.armour_class = number_after(lower, _ARMOUR, 0)
    notes.rank = word_before(upper, max(find(upper, _STRENGTH), 0))
    build = number_after(upper, _STRENGTH, 0) + number_after(upper, _CONSTITUTION, 0)
    notes.capacity = min(25 * build + 50, _MOST_CAPACITY)


# Messages

DESTROY, _PRAYING = phrase("You destroy"), phrase("begin praying")
ATE, NOTHING_HERE = phrase("finish eating"), phrase("no objects here")
_BITES, _HITS, _MISSES, _KICKS = (phrase(f" {verb}!") for verb in ("bites", "hits", "misses", "kicks"))
_DOG, _CAT, _KITTEN = phrase("dog"), phrase("cat"), phrase("kitten")
_SWAPPED, _REALLY_ATTACK = phrase("swap places"), phrase("Really attack")
_READ, _ELBERETH, _VAULT_SIGN = phrase('You read: "'), phrase('Elbereth"'), phrase("ad aerarium")
_TRAP_HERE, _PIT_HERE = phrase("trap here"), phrase("pit here")
_ALTAR, _TOO_WIDE = phrase("an altar to"), phrase("too much to get through")
_FEVERISH, _PURIFIED = phrase("feel feverish"), phrase("feel purified")
_NOBODY, _ANOTHER_MONSTER, _DOG_OR_CAT = range(3)
_MOST_LETTERS_LOST = 4
_FEWEST_LEGIBLE = 5


@compiled
def has_message(notes: Any, line: np.ndarray) -> bool:
    return line[0] != _SPACE and notes.mode not in (book.MENU, book.TYPING, book.POINTING)


@compiled
def note_events(notes: Any, message: np.ndarray) -> None:
    """What has to be known before the new map is read."""
    if not has_message(notes, message):
        return
    if max(find(message, items.KILL), find(message, DESTROY), find(message, items.IS_KILLED)) >= 0:
        notes.kill_is_news = True
    if max(find(message, ATE), find(message, NOTHING_HERE)) >= 0:
        notes.killed[notes.hero] = 0
    for verb in (_BITES, _HITS, _MISSES, _KICKS):
        place = find(message, verb)
        if place >= 0:
            attacker = _DOG_OR_CAT if _names_a_pet(message, place) else _ANOTHER_MONSTER
            notes.attacker = max(notes.attacker, attacker)
    if find(message, _PRAYING) >= 0:
        notes.prayed_at = notes.turn
    items.note_supplies(notes, message)


@compiled
def _names_a_pet(line: np.ndarray, end: int) -> bool:
    return has_at(line, end - 3, _DOG) or has_at(line, end - 3, _CAT) or has_at(line, end - 6, _KITTEN)


@compiled
def _note_findings(notes: Any, message: np.ndarray, last_place: int) -> None:
    """What the hero has found out about this place, its monsters, and the hero's own state."""
    if message[0] == _SPACE:
        return
    items.note_kills(notes, message)
    notes.has_altar |= find(message, _ALTAR) >= 0
    notes.is_wedged |= find(message, _TOO_WIDE) >= 0
    read = find(message, _READ)
    if read >= 0:
        notes.writing = _kind_of_writing(message[read + len(_READ) :])
        notes.writing_is_news = True
    if max(find(message, _TRAP_HERE), find(message, _PIT_HERE)) >= 0:
        notes.trap_is_news = True
    if find(message, _FEVERISH) >= 0:
        notes.feverish = True
    elif find(message, _PURIFIED) >= 0:
        notes.feverish = False
    if find(message, _SWAPPED) >= 0 and notes.hero != last_place:
        _take_for(notes, last_place, book.TAME_GLYPH)
    elif notes.mode == book.QUESTION and notes.heading and notes.hero and find(message, _REALLY_ATTACK) >= 0:
        _take_for(notes, notes.hero + book.STEPS[notes.heading - 1], book.PEACEFUL_GLYPH)


@compiled
def _kind_of_writing(text: np.ndarray) -> int:
    if has_at(text, 0, _ELBERETH):
        return book.ELBERETH
    for lost in range(_MOST_LETTERS_LOST):  # the sign is written in dust, and is partly rubbed out
        legible = 0
        for place in range(min(len(text), len(_VAULT_SIGN) - lost)):
            legible += text[place] == _VAULT_SIGN[lost + place]
        if legible >= _FEWEST_LEGIBLE:
            return book.VAULT_SIGN
    return book.OTHER_WRITING


@compiled
def _place_news(notes: Any, has_moved: bool) -> None:
    """Only now does the map show where the hero is, and so of which cell the last messages spoke."""
    if notes.depth != notes.settled_depth:
        _arrive(notes)
    if has_moved:
        if not notes.pile_is_news:
            notes.pile_size = notes.corpse_count = 0
        if not notes.writing_is_news:
            notes.writing = book.NO_WRITING
        notes.pickups = notes.is_wedged = 0
    if notes.pile_is_news:
        items.remember_corpses(notes)
    if notes.trap_is_news:
        notes.ground[notes.hero] = book.TRAP_GLYPH
    if notes.writing_is_news and notes.writing == book.VAULT_SIGN:
        for step in book.STEPS[::2]:
            kind = book.KIND[notes.glyphs[notes.hero + step]]
            notes.forbidden[notes.hero + step] |= kind <= book.WALL or kind == book.CLOSED_DOOR
        notes.routes_are_current = False
    notes.pile_is_news = notes.writing_is_news = notes.trap_is_news = False


# The map

_UNRECOGNISED = -1


@compiled
def note_map(notes: Any, chars: np.ndarray, colors: np.ndarray, hero: int) -> None:
    departures = changes = 0
    for row in range(1, book.MAP_ROWS + 1):
        for column in range(COLUMNS):
            cell = book.cell_at(row, column)
            glyph = book.glyph_of(chars[row, column], colors[row, column])
            before = notes.shown[np.uint16(cell)]
            if glyph == before:
                continue
            if book.KIND[before] == book.MONSTER and departures < book.MOST_MOVES:
                gone = notes.departed[departures]
                gone[0], gone[1], gone[2] = cell, before, notes.glyphs[cell]
                departures += 1
            _note_cell(notes, cell, glyph)
            changes += 1
    if changes:
        for cell in range(book.CELLS):
            if notes.glyphs[cell] == _UNRECOGNISED:
                notes.glyphs[cell] = _recognise(notes, cell, departures)
    notes.steps_in_place = notes.steps_in_place + 1 if hero == notes.hero else 1
    notes.hero = hero
    notes.glyphs[hero] = notes.shown[hero]
    notes.visited[hero] = book.stamp(notes.turn)
    notes.looked_at[hero] = True
    for step in book.STEPS:
        notes.been_beside[hero + step] = True
    if notes.attacker != _NOBODY:
        _unmask_attacker(notes)
    notes.attacker = _NOBODY
    notes.kill_is_news = False


@compiled
def _note_cell(notes: Any, cell: int, glyph: int) -> None:
    if shows_a_kill(notes, cell, glyph):
        notes.killed[cell] = book.stamp(notes.turn)
        notes.looked_at[cell] = False
    kind = book.KIND[glyph]
    notes.shown[cell] = glyph
    notes.glyphs[cell] = _UNRECOGNISED if kind == book.MONSTER else glyph
    notes.routes_are_current = False
    if kind in (book.ITEM, book.FOOD):
        notes.looked_at[cell] &= glyph == notes.items[cell] or cell == notes.hero
        notes.items[cell] = glyph
    elif book.WALL <= kind <= book.STAIRS_DOWN and kind != book.BOULDER:
        notes.ground[cell] = glyph
        notes.items[cell] = notes.killed[cell] = 0


@compiled
def shows_a_kill(notes: Any, cell: int, glyph: int) -> bool:
    """Whether this new glyph is the remains of what was just killed, or the missile that lies on them."""
    kind = book.KIND[glyph]
    is_missile = book.KIND[notes.shown[cell]] == book.MONSTER and kind in (book.ITEM, book.BOULDER)
    return notes.kill_is_news > 0 and cell != notes.hero and (kind == book.FOOD or is_missile)


# Levels

_LOOKED_AT, _BEEN_BESIDE, _FORBIDDEN = 1, 2, 4


@compiled
def _save_level(notes: Any) -> None:
    slot = notes.depth % book.LEVELS
    notes.left_from[slot, 0], notes.left_from[slot, 1] = notes.depth, notes.hero
    for cell in range(book.CELLS):
        notes.left_searches[slot, cell] = notes.searches[cell]
        notes.left_marks[slot, cell] = (
            _LOOKED_AT * notes.looked_at[cell]
            | _BEEN_BESIDE * notes.been_beside[cell]
            | _FORBIDDEN * notes.forbidden[cell]
        )


@compiled
def _forget_map(notes: Any) -> None:
    for cell in range(book.CELLS):
        notes.shown[cell] = notes.glyphs[cell] = notes.ground[cell] = 0
        notes.items[cell] = notes.visited[cell] = notes.killed[cell] = 0
        notes.searches[cell] = notes.been_beside[cell] = notes.looked_at[cell] = 0


@compiled
def _arrive(notes: Any) -> None:
    """On a new level's first map. What was saved of the level is restored if the hero left it by these stairs."""
    command = notes.last_commands[0] - 1
    notes.arrival = book.CAME_DOWN if command == _DOWN else book.CAME_UP if command == _UP else book.FELL
    if notes.arrival != book.FELL:
        notes.ground[notes.hero] = book.UP_GLYPH if command == _DOWN else book.DOWN_GLYPH
    notes.settled_depth = notes.depth
    notes.deepest = max(notes.deepest, notes.depth)
    notes.arrived_at = notes.turn
    notes.monster_count = notes.has_altar = 0
    notes.routes_are_current = False
    slot = notes.depth % book.LEVELS
    # Two branches of the dungeon have levels of one depth, so the depth alone does not tell.
    is_back = notes.left_from[slot, 0] == notes.depth and notes.left_from[slot, 1] == notes.hero
    for cell in range(book.CELLS):
        marks = notes.left_marks[slot, cell] if is_back else 0
        notes.looked_at[cell] |= marks & _LOOKED_AT > 0
        notes.been_beside[cell] |= marks & _BEEN_BESIDE > 0
        notes.forbidden[cell] = marks & _FORBIDDEN > 0
        notes.searches[cell] = notes.left_searches[slot, cell] if is_back else 0
        notes.statues[cell] = notes.died[cell] = notes.corpses_seen[cell] = notes.corpses_before[cell] = 0


# Monsters. Friends, foes and statues look alike on the map.

_PLACE, _TAME, _PEACEFUL = phrase("<"), phrase("  tame "), phrase("  peaceful ")
_FIRST_LISTED_ROW = 2
_LONGEST_MOVE = 2
_PET_LOST_AFTER = 400


@compiled
def _recognise(notes: Any, cell: int, departures: int) -> int:
    """The glyph for a monster that has just come to `cell`: that of the nearest like it that has just left one."""
    shown = notes.shown[cell]
    glyph = notes.taken_for[shown] or (book.TAME_GLYPH if shown in book.STARTING_PETS else shown)
    nearest = _LONGEST_MOVE + 1
    for departure in range(departures):
        distance = book.apart(notes.departed[departure, 0], cell)
        if notes.departed[departure, 1] == shown and distance < nearest:
            glyph = notes.departed[departure, 2]
            nearest = distance
    return glyph


@compiled
def _unmask_attacker(notes: Any) -> None:
    """If no foe beside the hero can have attacked, then what was taken for a friend is none."""
    looks_like_a_pet = notes.attacker == _DOG_OR_CAT
    for step in book.STEPS:
        glyph = notes.glyphs[notes.hero + step]
        if book.KIND[glyph] == book.MONSTER and (glyph in book.STARTING_PETS or not looks_like_a_pet):
            return
    for step in book.STEPS:
        cell = notes.hero + step
        if (notes.shown[cell] in book.STARTING_PETS) == looks_like_a_pet:
            notes.glyphs[cell] = notes.shown[cell]
            notes.routes_are_current = False


@compiled
def _note_listing(notes: Any, chars: np.ndarray) -> None:
    """The game's list of the monsters in view has lines such as "<48,9>  d  tame large dog". It leaves statues out."""
    for cell in notes.monsters[: notes.monster_count]:
        notes.statues[cell] = notes.shown[cell]
    for row in range(_FIRST_LISTED_ROW, ROWS):
        line = chars[row]
        start = find(line[:4], _PLACE)
        if start < 0:
            break
        x, comma = read_number(line, start + 1)
        y = read_number(line, comma + 1)[0]
        cell = (y + 1) * book.WIDTH + x
        if x > COLUMNS or y >= book.MAP_ROWS or cell == notes.hero:
            continue
        glyph = notes.shown[cell]
        if find(line, _TAME) > 0:
            glyph = book.TAME_GLYPH
        elif find(line, _PEACEFUL) > 0:
            glyph = book.PEACEFUL_GLYPH
        _take_for(notes, cell, glyph)
    notes.strangers = book.NO_STRANGER


@compiled
def _take_for(notes: Any, cell: int, glyph: int) -> None:
    if book.KIND[notes.shown[cell]] == book.MONSTER:
        notes.glyphs[cell] = notes.taken_for[notes.shown[cell]] = glyph
        notes.statues[cell] = 0
        if glyph == book.TAME_GLYPH:
            notes.pet = notes.shown[cell]
        notes.routes_are_current = False


@compiled
def list_monsters(notes: Any, cells: np.ndarray) -> None:
    """A monster that cannot have come from the last list is a stranger. `cells` is room to work in."""
    count = 0
    for cell in range(book.CELLS):
        shown = notes.shown[cell]
        if book.KIND[np.uint16(shown)] != book.MONSTER or cell == notes.hero:
            continue
        if notes.statues[cell] == shown:
            notes.glyphs[cell] = book.STATUE_GLYPH
        elif count < book.MOST_MONSTERS:
            cells[count] = cell
            count += 1
            if not _was_near(notes, cell):
                notes.strangers = max(notes.strangers, _strangeness(notes, shown))
    notes.monster_count = count
    for number in range(count):
        cell = cells[number]
        notes.monsters[number] = cell
        notes.monster_looks[number] = notes.shown[cell]
        if notes.glyphs[cell] == book.TAME_GLYPH and notes.shown[cell] == notes.pet:
            notes.pet_seen = notes.turn


@compiled
def _was_near(notes: Any, cell: int) -> bool:
    for number in range(notes.monster_count):
        looks_alike = notes.monster_looks[number] == notes.shown[cell]
        if looks_alike and book.apart(notes.monsters[number], cell) <= _LONGEST_MOVE:
            return True
    return False


@compiled
def _strangeness(notes: Any, look: int) -> int:
    if look != notes.pet:
        return book.STRANGER
    for cell in notes.monsters[: notes.monster_count]:
        if notes.shown[cell] == look and notes.glyphs[cell] == book.TAME_GLYPH:
            return book.STRANGER
    return book.MAYBE_THE_PET if notes.turn - notes.pet_seen < _PET_LOST_AFTER else book.MAYBE_A_LOST_PET
