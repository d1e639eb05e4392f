"""Text that would break out of an element, an attribute, a script or a template."""

HOSTILE = """"'></td></title><script>window.ran=1</script><img src=/planted onerror="window.ran=1">{{7*7}}"""
