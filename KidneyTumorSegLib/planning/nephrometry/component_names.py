"""Display names of the nephrometry score components and their values."""

RENAL_COMPONENT_NAMES = {
    "R": "Radius",
    "E": "Exophytic",
    "N": "Nearness",
    "A": "Anterior/posterior",
    "L": "Location",
    "hilar": "Hilar",
}
PADUA_COMPONENT_NAMES = {
    "polar": "Polar location",
    "E": "Exophytic",
    "rim": "Renal rim",
    "sinus": "Renal sinus",
    "collecting_system": "Collecting system",
    "size": "Size",
}
SPARE_COMPONENT_NAMES = {
    name: PADUA_COMPONENT_NAMES[name] for name in ("rim", "sinus", "E", "size")
}
MAYO_COMPONENT_NAMES = {"fat_thickness": "Posterior fat", "stranding": "Stranding"}
ANTERIOR_POSTERIOR_NAMES = {
    "a": "anterior",
    "p": "posterior",
    "x": "neither anterior nor posterior",
}


def format_component_name(name: str) -> str:
    """Return the lowercase display name of the component with key `name`."""
    return (RENAL_COMPONENT_NAMES | PADUA_COMPONENT_NAMES | MAYO_COMPONENT_NAMES)[name].lower()


def format_component_value(name: str, value: int | str) -> str:
    """Format a component's value for a sentence, such as "posterior" or "nearness 3 points"."""
    if name == "A":
        return ANTERIOR_POSTERIOR_NAMES[str(value)]
    if name == "hilar":
        return "hilar" if value == "yes" else "not hilar"
    if name == "stranding":
        return "no stranding" if value == "none" else f"{value} stranding"
    return f"{format_component_name(name)} {value} {'point' if value == 1 else 'points'}"
