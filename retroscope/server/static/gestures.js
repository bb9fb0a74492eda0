// The pointer on a plot: drag to zoom or pan, wheel to zoom or scroll, click to pick. Places are shares of the plot's width.

const DRAG_PIXELS = 4;

export function listen(plot, { pans, scrolls, onHover, onLeave, onBrush, onSelect, onPan, onZoom, onPick }) {
  const shareOf = (event) => Math.min(Math.max((event.clientX - plot.getBoundingClientRect().left - plot.clientLeft) / plot.clientWidth, 0), 1);
  let drag = null;

  plot.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    plot.setPointerCapture(event.pointerId);
    drag = { from: shareOf(event), latest: shareOf(event), hasMoved: false, isPan: pans || event.shiftKey };
  });
  plot.addEventListener("pointermove", (event) => {
    const share = shareOf(event);
    if (drag) drag.hasMoved ||= Math.abs(share - drag.from) * plot.clientWidth > DRAG_PIXELS;
    if (!drag?.hasMoved) return onHover(share, event);
    onLeave();
    if (drag.isPan) onPan(drag.latest - share);
    else onBrush([Math.min(drag.from, share), Math.max(drag.from, share)]);
    drag.latest = share;
  });
  plot.addEventListener("pointerup", () => {
    if (drag && !drag.hasMoved) onPick(drag.from);
    else if (drag && !drag.isPan) onSelect(Math.min(drag.from, drag.latest), Math.max(drag.from, drag.latest));
  });
  plot.addEventListener("lostpointercapture", () => {
    drag = null;
    onBrush(null);
  });
  plot.addEventListener("pointerleave", onLeave);
  plot.addEventListener("wheel", (event) => {
    onLeave();
    const { deltaX, deltaY } = event;
    const isSideways = event.shiftKey || Math.abs(deltaX) > Math.abs(deltaY);
    if (!isSideways && !event.ctrlKey && !event.metaKey && scrolls()) return;
    event.preventDefault();
    if (isSideways) onPan((deltaX || deltaY) / plot.clientWidth);
    // A pinch arrives as a wheel with Ctrl, in much smaller steps.
    else onZoom(Math.exp(Math.min(Math.max(deltaY * (event.ctrlKey && Math.abs(deltaY) < 50 ? 0.012 : 0.003), -1), 1)), shareOf(event));
  }, { passive: false });
}
