language-name = Deutsch

## Achievements

first-blood = Erster Sieg
    .description = Besiege einen Schleim.
prospector = Goldgräber { $rank }
    .description = Sammle { $n } Münzen.
untouchable = Unantastbar
    .description = Besiege alle Schleime, ohne Kratzer.
jeweller = Juwelier
    .description = Finde jede Art von Edelstein.
frenzy = Goldrausch
    .description = Sammle { $target } Münzen in zwei Sekunden.
slow-learner = Unbelehrbar
    .description = Greife { $target }-mal in die Dornen.

## Stats and their keys

slimes = Besiegte Schleime
coins = Gesammelte Münzen
coins-now = Münzen in dieser Runde
best-run = Meiste Münzen in einer Runde
gems = Gefundene Edelsteine
ruby = Rubin
jade = Jade
opal = Opal
topaz = Topas

## User interface

meadow = Die Wiese
instructions = Klicke auf Münzen, Edelsteine und Schleime. Meide die Dornen.
new-run = Neue Runde
gold = { $count } Gold
achievements = Erfolge
statistics = Statistik
total-unlocked = { $count } von { $total }
total-points = { $count } von { $total } Punkten
points = { $count } Punkte
unlocked = Freigeschaltet
failed = In dieser Runde verfehlt
no-value = noch keine
concealed = { $count ->
    [one] Noch ein Erfolg zu entdecken
   *[other] Noch { $count } Erfolge zu entdecken
}
unlock-toast = Freigeschaltet: { $title }
milestone-toast = { $title }: { $count } von { $target }
