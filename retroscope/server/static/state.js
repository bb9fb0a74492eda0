// The one state of the page. Only `update` changes it, and every panel and the address are then drawn from it.

const renderers = [];
let isRendering = false;
let isOwed = false;

export const state = Object.seal({
  // What is asked.
  draft: "", // the editor's text
  asked: null, // the query that was run: its text, the server's outline of it, and a number that each run has to itself
  isOpening: true, // a link is being looked up
  isAsking: false, // a query has been run, and has no outline yet

  // Where and when.
  view: null, // the timeline's range
  isRangeChosen: false, // by the user, so that an edited query keeps it
  inView: false, // the rows are those of `view`
  at: null, // the instant in State
  key: null,

  // Liveness.
  isLive: false,
  isFollowing: false, // `view` keeps up with `watermark`
  watermark: null, // how far the live rows reach
  held: null, // the range of the rows that were live when Live was turned off

  // Which nodes come first. None of these changes an answer.
  pinned: [],
  filter: "",
  offset: 0, // the page of lanes
  causesAt: [], // the nodes that make WHEN true at `at`
  causesInView: [],

  // What the server last said of itself and of `at`.
  overview: null,
  offline: null, // why `overview` is out of date
  witness: null,
});

export const onUpdate = (render) => renderers.push(render);

export function update(changes) {
  Object.assign(state, changes);
  isOwed = true;
  if (isRendering) return;
  isRendering = true;
  try {
    while (isOwed) {
      isOwed = false;
      for (const render of renderers) render(state);
    }
  } finally {
    isRendering = false;
  }
}

/** Whether the editor no longer holds the query that the answers belong to. */
export const isEdited = ({ asked, draft }) => asked !== null && draft.trim() !== asked.query.trim();
export const causesOf = ({ causesAt, causesInView }) => [...new Set([...causesAt, ...causesInView])];
