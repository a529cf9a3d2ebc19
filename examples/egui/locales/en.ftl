language-name = English

## Achievements

first-blood = First Blood
    .description = Defeat a slime.
prospector = Prospector { $rank }
    .description = Pick up { $n } coins.
untouchable = Untouchable
    .description = Defeat every slime in one run, unhurt.
jeweller = Jeweller
    .description = Find every kind of gem.
frenzy = Frenzy
    .description = Pick up { $target } coins in two seconds.
slow-learner = Slow Learner
    .description = Touch the thorns { $target } times.

## Stats and their keys

slimes = Slimes defeated
coins = Coins picked up
coins-now = Coins in this run
best-run = Most coins in a run
gems = Gems found
ruby = ruby
jade = jade
opal = opal
topaz = topaz

## User interface

meadow = The Meadow
instructions = Click coins, gems and slimes. Mind the thorns.
new-run = New run
gold = { $count } gold
achievements = Achievements
statistics = Statistics
total-unlocked = { $count } of { $total }
total-points = { $count } of { $total } points
points = { $count } points
unlocked = Unlocked
failed = Failed this run
no-value = none yet
concealed = { $count } more to discover
unlock-toast = Unlocked: { $title }
milestone-toast = { $title }: { $count } of { $target }
