# See the type Values. Chart.yaml is added when the chart is packed, as it carries the name.
revision: 0
hold: false
holdTest: false
holdUninstall: false
broken: false
