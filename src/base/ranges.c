#include "base/ranges.h"

enum { LEFT, RIGHT };

/* A reader that sees one of these stores also sees the odd version stored before it. */
#define SET(field, value) STORE(field, value, RELEASE)

static struct range *take_node(struct range_pool *pool)
{
    struct range *node = pool->free;
    if (!node)
        return pool_take(&pool->nodes, sizeof *node);
    pool->free = node->child[LEFT];
    return node;
}

static void free_node(struct range_pool *pool, struct range *node)
{
    SET(node->child[RIGHT], NULL);
    SET(node->child[LEFT], pool->free);
    pool->free = node;
}

static uintptr_t higher(uintptr_t end, const struct range *subtree)
{
    return subtree && subtree->highest > end ? subtree->highest : end;
}

static uintptr_t highest_in(const struct range *node)
{
    return higher(higher(node->end, node->child[LEFT]), node->child[RIGHT]);
}

/* Lifts a node's child on one side above it, and returns that child. */
static inline struct range *rotate(struct range *node, bool side)
{
    struct range *top = node->child[side];
    SET(node->child[side], top->child[!side]);
    SET(top->child[!side], node);
    SET(top->highest, node->highest);
    SET(node->highest, highest_in(node));
    return top;
}

/* Notes that one side of a subtree has gained a level on the other, and rotates if that makes two.
 * Returns whether the subtree is then level. */
static inline bool tilt(struct range **link, bool side)
{
    struct range *node = *link, *child = node->child[side];
    int8_t lean = side == RIGHT ? 1 : -1;
    if (node->lean != lean) {
        node->lean = node->lean ? 0 : lean;
        return !node->lean;
    }
    if (child->lean == -lean) {
        struct range *inner = child->child[!side];
        node->lean = (int8_t)(inner->lean == lean ? -lean : 0);
        child->lean = (int8_t)(inner->lean == -lean ? lean : 0);
        inner->lean = 0;
        SET(node->child[side], rotate(child, !side));
    } else {
        node->lean = (int8_t)(lean - child->lean);
        child->lean = (int8_t)-node->lean;
    }
    SET(*link, rotate(node, side));
    return !(*link)->lean;
}

/* The links from the root down to a range's node, or to where that would go. */
struct path {
    struct range **links[RANGES_DEEPEST];
    size_t last;
};

/* The side on which a path leaves its node at `depth`. */
static bool side_at(const struct path *path, size_t depth)
{
    return path->links[depth + 1] == &(*path->links[depth])->child[RIGHT];
}

static inline struct range *descend(struct path *path, struct ranges *set, uintptr_t start,
                                    uintptr_t end)
{
    struct range **link = &set->root, *node;
    size_t depth = 0;
    for (; (node = *link); depth++) {
        path->links[depth] = link;
        if (start > node->start || (start == node->start && end > node->end))
            link = &node->child[RIGHT];
        else if (start < node->start || end < node->end)
            link = &node->child[LEFT];
        else
            break;
    }
    path->links[path->last = depth] = link;
    return node;
}

static void attach(const struct path *path, struct range *node)
{
    uintptr_t end = node->end;
    SET(node->child[LEFT], NULL);
    SET(node->child[RIGHT], NULL);
    SET(node->highest, end);
    node->lean = 0;
    SET(*path->links[path->last], node);
    for (size_t depth = path->last; depth--;) {
        struct range *above = *path->links[depth];
        if (above->highest >= end)
            break;
        SET(above->highest, end);
    }
    /* A subtree that ends up level is no taller than before. */
    for (size_t depth = path->last; depth-- && !tilt(path->links[depth], side_at(path, depth));)
        continue;
}

struct range *ranges_find(const struct ranges *set, uintptr_t start, uintptr_t end)
{
    struct path path;
    return descend(&path, (struct ranges *)set, start, end);
}

struct range *ranges_add(struct ranges *set, struct range_pool *pool, uintptr_t start,
                         uintptr_t end)
{
    struct path path;
    struct range *node = descend(&path, set, start, end);
    if (node || !(node = take_node(pool)))
        return node;
    SET(set->version, set->version + 1);
    SET(node->start, start);
    SET(node->end, end);
    SET(node->value, NULL);
    SET(node->marks, 0);
    node->count = 0;
    attach(&path, node);
    SET(set->version, set->version + 1);
    return node;
}

/* Gives a node's place to the next in order, and extends the path to where that one was. */
static void replace_by_heir(struct path *path, const struct range *node)
{
    size_t place = path->last;
    struct range **link = &(*path->links[place])->child[RIGHT];
    for (; path->links[++path->last] = link, (*link)->child[LEFT]; link = &(*link)->child[LEFT])
        continue;
    struct range *heir = *link;
    SET(*link, heir->child[RIGHT]);
    SET(heir->child[RIGHT], node->child[RIGHT]);
    SET(heir->child[LEFT], node->child[LEFT]);
    heir->lean = node->lean;
    SET(*path->links[place], heir);
    path->links[place + 1] = &heir->child[RIGHT];
}

void ranges_remove(struct ranges *set, struct range_pool *pool, struct range *node)
{
    struct path path;
    descend(&path, set, node->start, node->end);
    size_t place = path.last;
    SET(set->version, set->version + 1);
    if (node->child[LEFT] && node->child[RIGHT])
        replace_by_heir(&path, node);
    else
        SET(*path.links[place], node->child[LEFT] ? node->child[LEFT] : node->child[RIGHT]);
    for (size_t depth = path.last; depth--;) {
        struct range *above = *path.links[depth];
        if (depth < place && above->highest > node->end)
            break;
        SET(above->highest, highest_in(above));
    }
    /* A subtree that ends up level is shorter than before. */
    for (size_t depth = path.last; depth-- && tilt(path.links[depth], !side_at(&path, depth));)
        continue;
    free_node(pool, node);
    SET(set->version, set->version + 1);
}

struct rebuild {
    struct range_pool *pool;
    struct ranges *(*set_of)(const struct range *);
};

static void put_back(void *record, void *argument)
{
    const struct rebuild *rebuild = argument;
    struct range *node = record;
    struct ranges *set = rebuild->set_of(node);
    struct path path;
    if (set && !descend(&path, set, node->start, node->end))
        attach(&path, node);
    else
        free_node(rebuild->pool, node);
}

void ranges_rebuild(struct range_pool *pool, struct ranges *(*set_of)(const struct range *))
{
    pool->free = NULL;
    pool_each(&pool->nodes, sizeof(struct range), put_back, &(struct rebuild){pool, set_of});
}

uintptr_t ranges_next(const struct ranges *set, uintptr_t address)
{
    uint64_t version = LOAD(set->version, ACQUIRE);
    uintptr_t next = UINTPTR_MAX;
    const struct range *node = LOAD(set->root, ACQUIRE);
    for (int depth = 0; node && depth < RANGES_DEEPEST; depth++) {
        const struct range *left = LOAD(node->child[LEFT], ACQUIRE);
        if (left && address < LOAD(left->highest, ACQUIRE)) {
            node = left;
        } else if (address < LOAD(node->end, ACQUIRE)) {
            next = LOAD(node->start, ACQUIRE);
            break;
        } else {
            node = LOAD(node->child[RIGHT], ACQUIRE);
        }
    }
    return next > address && LOAD(set->version, RELAXED) == (version & ~1ULL) ? next : address;
}

struct walk {
    uintptr_t start, end;
    range_fn *visit;
    void *argument;
};

static void walk_from(struct range *node, const struct walk *walk, int depth)
{
    while (node && depth++ < RANGES_DEEPEST && walk->start < LOAD(node->highest, ACQUIRE)) {
        struct range *left = LOAD(node->child[LEFT], ACQUIRE);
        if (walk->end <= LOAD(node->start, ACQUIRE)) {
            node = left;
            continue;
        }
        if (left && walk->start < LOAD(left->highest, ACQUIRE))
            walk_from(left, walk, depth);
        if (walk->start < LOAD(node->end, ACQUIRE))
            walk->visit(node, walk->argument);
        node = LOAD(node->child[RIGHT], ACQUIRE);
    }
}

bool ranges_visit(const struct ranges *set, uintptr_t start, uintptr_t end, range_fn *visit,
                  void *argument)
{
    uint64_t version = LOAD(set->version, ACQUIRE);
    if (version & 1)
        return false;
    walk_from(LOAD(set->root, ACQUIRE), &(struct walk){start, end, visit, argument}, 0);
    return LOAD(set->version, RELAXED) == version;
}

/* The walk narrows to the gap as it goes. */
struct gap {
    struct walk walk;
    uint8_t marks;
};

static void narrow_gap(struct range *node, void *argument)
{
    struct gap *gap = argument;
    if (node->marks & gap->marks && node->start <= gap->walk.start)
        gap->walk.start = node->end;
    else if (node->marks & gap->marks)
        gap->walk.end = MIN(gap->walk.end, node->start);
}

struct span ranges_first_gap(const struct ranges *set, struct span range, uint8_t marks)
{
    struct gap gap = {{range.start, range.end, narrow_gap, &gap}, marks};
    walk_from(set->root, &gap.walk, 0);
    return (struct span){gap.walk.start, gap.walk.end};
}
